"""No test can be left out without the last lines of `./dev test` saying so."""

import os
import sys

from harness import ROOT, run

TESTS = """
import pytest
def test_runs(): ...
def test_skips(): pytest.skip("it is\\nraining")
@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 2])
def test_long(size): ...
@pytest.mark.xfail(reason="a bug")
def test_fails(): assert False
"""


def test_every_way_to_leave_out_a_python_test_is_logged(tmp_path):
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_none.py").write_text("import pytest; pytest.importorskip('absent')")
    options = ["-c", ROOT / "pyproject.toml", "--rootdir", tmp_path, "-p", "no:cacheprovider"]
    log = tmp_path / "log"
    variables = os.environ | {"LOCKSTEP_SKIP_LOG": str(log)}
    run(sys.executable, "-m", "pytest", *options, tmp_path, env=variables)
    assert sorted(set(log.read_text().splitlines())) == [
        "test_none.py: could not import 'absent': No module named 'absent'",
        "test_some.py::test_fails: is expected to fail. a bug",
        "test_some.py::test_long: takes minutes, and runs only with -m slow",
        "test_some.py::test_skips: it is raining",
    ]
