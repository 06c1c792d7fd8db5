"""Keras's string layers run only on TensorFlow, so their checks have a process of their own."""

import os
import sys
from pathlib import Path

from harness import run


def test_layers_and_jobs():
    checks = sorted(Path(__file__).parent.glob("check_*.py"))
    pytest = [sys.executable, "-m", "pytest", "--noconftest", "-p", "no:cacheprovider"]
    run(*pytest, *checks, env=os.environ | {"KERAS_BACKEND": "tensorflow"})
