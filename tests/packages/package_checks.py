"""What the tests of packages share."""

import json
import os
import tempfile
from functools import partial

import harness
from harness import save_data
from small_model import X, Y, saved_classifier

# Nothing of the checkout may be found by accident.
ENVIRONMENT = {name: os.environ[name] for name in os.environ.keys() - {"PYTHONPATH", "VIRTUAL_ENV"}}
ENVIRONMENT |= {
    "PATH": "/usr/bin:/bin:/usr/sbin:/sbin",
    "CXX": "c++",
    "CMAKE_BUILD_PARALLEL_LEVEL": os.getenv("CMAKE_BUILD_PARALLEL_LEVEL", str(os.cpu_count())),
    "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
}
run = partial(harness.run, env=ENVIRONMENT, cwd=tempfile.gettempdir(), timeout=3600)


def assert_program_trains(command, folder, *options):
    data, history = save_data(folder / "data.npz", x=X, y=Y), folder / "history.json"
    files = [saved_classifier(folder), "--data", data, "--history", history]
    run(command, "train", *files, "--no-save", "--epochs", 20, *options)
    losses = json.loads(history.read_text())["history"]["loss"]
    assert losses[-1] < losses[0]


def assert_no_path_in(folder, path):
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert files
    assert [file for file in files if os.fsencode(path) in file.read_bytes()] == []


def assert_pip_installs(python, requirement, folder, **options):
    """Into an environment without Keras that is never activated. Returns the package's folder."""
    run(python, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", requirement, "xla-cpu-pjrt", **options)
    (package,) = folder.glob("venv/lib/*/site-packages/lockstep")
    assert {"py.typed", "_native.pyi"} <= set(os.listdir(package))
    assert_program_trains(folder / "venv/bin/lockstep", folder, "--device", "xla-cpu")
    script = f"""
import lockstep, numpy
data = numpy.load({str(folder / "data.npz")!r})
model = lockstep.load_model({str(folder / "model.keras")!r}, device="xla-cpu")
losses = model.fit(data["x"], data["y"], epochs=20).history["loss"]
assert losses[-1] < losses[0]
try:
    lockstep.load_model("absent.keras")
except lockstep.Error as error:
    print(error)
"""
    assert "absent.keras" in run(folder / "venv/bin/python", "-c", script).stdout
    return package
