"""`fit`, `evaluate` and `predict` on our back end. A process has one, so these start others."""

import os
import re
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from harness import LOCAL_MPIRUN, ROOT, assert_same_variables, run

import lockstep

FOLDER = Path(__file__).parent / "trainer"
PYTEST = [sys.executable, "-m", "pytest", "--noconftest", "-p", "no:cacheprovider"]


@pytest.fixture(autouse=True)
def import_paths(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{ROOT / 'build/python'}:{FOLDER}")


@pytest.fixture
def without_other_libraries(monkeypatch, tmp_path, import_paths):
    for name in ("jax", "tensorflow"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", f"{os.environ['PYTHONPATH']}:{tmp_path}")


def test_steps_data_and_callbacks(without_other_libraries):
    run(*PYTEST, "-p", "fresh_backend", *FOLDER.glob("check_*.py"))


def test_with_tensorflow():
    run(*PYTEST, FOLDER / "with_tensorflow.py")


def test_a_run_that_is_killed_ten_times_ends_on_the_same_bits(without_other_libraries):
    script = [sys.executable, FOLDER / "killed_run.py"]
    steps, whole = run(*script, "whole", 0).stdout.split(" ", 1)
    last_steps, resumed = run(*script, "killed", 10).stdout.split(" ", 1)
    assert resumed == whole
    assert int(last_steps) < int(steps) - 30


def test_two_hosts_give_the_result_of_one(without_other_libraries, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "lockstep")
    monkeypatch.setenv("KERAS_ALLOW_UNOFFICIAL_BACKEND", "1")
    printed = run(*LOCAL_MPIRUN, "-n", 2, sys.executable, FOLDER / "two_hosts.py").stdout
    assert printed.count("trained on 2 replicas") == 2
    assert printed.count("Epoch 2/2") == 1
    assert len(Path("log.csv").read_text().splitlines()) == 3


def test_sharded_hosts_save_the_result_of_one(without_other_libraries, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "lockstep")
    monkeypatch.setenv("KERAS_ALLOW_UNOFFICIAL_BACKEND", "1")
    script = [sys.executable, FOLDER / "sharded_hosts.py"]
    run(*script, "one", "none")
    run(*LOCAL_MPIRUN, "-n", 2, *script, "two", "weights")
    assert_same_variables(*map(keras.saving.load_model, ["two.keras", "one.keras"]))


def test_the_readme_shows_a_program_that_works(without_other_libraries):
    program = ROOT / "examples/first_model.py"
    assert f"```python\n{program.read_text()}```" in (ROOT / "README.md").read_text()
    run(sys.executable, program)
    assert keras.saving.load_model("model.keras").optimizer.iterations.numpy() == 21


def test_the_guide(without_other_libraries):
    printed = run(sys.executable, ROOT / "examples/guide.py", "cpu", "run").stdout
    assert float(re.search(r"Accuracy: (\S+)", printed)[1]) > 0.9
    first, last = map(float, re.search(r"VAE losses: (.*)", printed)[1].split())
    assert last < first / 2
    assert float(re.search(r"Loop epoch 5: loss (\S+)", printed)[1]) < 0.2


def test_keras_on_another_back_end_is_refused():
    with pytest.raises(lockstep.Error, match='already imported, on the back end "jax"'):
        lockstep.use_as_keras_backend()
    with pytest.raises(lockstep.Error, match="use_as_keras_backend"):
        lockstep.function(abs)
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match="use_as_keras_backend"):
        model.fit(np.ones((1, 1)), np.ones(1), callbacks=[lockstep.callbacks.Resumable("run")])


def test_another_version_of_keras_is_refused(monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda name: "3.17.0")
    with pytest.raises(lockstep.Error, match=r"Keras 3\.16, but the installed version is 3\.17"):
        lockstep.use_as_keras_backend()


def test_refusals_of_code_point_to_the_back_end():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Lambda(lambda x: x)])
    model.save("model.keras")
    for refused in (lambda: lockstep.load_model("model.keras"), lambda: lockstep.from_keras(model)):
        with pytest.raises(lockstep.Error, match="use_as_keras_backend"):
            refused()
