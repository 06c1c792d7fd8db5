"""Sphinx's settings for `./dev docs`."""

import re
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[2] / "python"))

project = "Lockstep"
extensions = ["sphinx.ext.autodoc"]
default_role = "code"
maximum_signature_line_length = 100
html_show_copyright = html_show_sourcelink = False
html_theme_options = {"page_width": "1100px"}

# So that the reference needs no build.
autodoc_mock_imports = ["lockstep._native", "lockstep._ops"]
autodoc_default_options = {"members": True, "undoc-members": True, "member-order": "bysource"}
autodoc_preserve_defaults = True
# Spelled out, these would fill the page.
autodoc_type_aliases = {name: name for name in "Array ArrayLike Batches Inputs Logs Path".split()}


def name_aliases(*event: Any) -> tuple[str | None, ...]:
    """Inside a union, Sphinx prints its own wrapper of an alias."""
    return tuple(
        text and re.sub(r"TypeAliasForwardRef\('(\w+)'\)", r"\1", text) for text in event[-2:]
    )


def setup(app: Any) -> None:
    app.connect("autodoc-process-signature", name_aliases)
