"""Each way to get Lockstep trains a model, outside the checkout.

Those marked `packages` build the last commit from nothing, and run with `./dev test packages`.
"""

import json
import os
import re
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import harness
import pytest
from harness import ROOT, save_data
from small_model import X, Y, saved_classifier

# Nothing of the checkout may be found by accident. The rest lets builds share ccache's objects.
ENVIRONMENT = {name: os.environ[name] for name in os.environ.keys() - {"PYTHONPATH", "VIRTUAL_ENV"}}
ENVIRONMENT |= {
    "PATH": "/usr/bin:/bin",
    "CXX": "c++",
    "CMAKE_GENERATOR": "Ninja",
    "CMAKE_BUILD_PARALLEL_LEVEL": os.getenv("CMAKE_BUILD_PARALLEL_LEVEL", str(os.cpu_count())),
    "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
    "CMAKE_ARGS": "-DLOCKSTEP_WERROR=ON",
    "SKBUILD_BUILD_DIR": "build",
}
run = partial(harness.run, env=ENVIRONMENT, cwd=tempfile.gettempdir(), timeout=3600)

# protozero and stb, which are only headers, are the system's.
CONDA_PACKAGES = """gcc gxx cmake ninja pkg-config cli11 fmt hdf5 libcurl libhwy libjpeg-turbo
libpng libzip nlohmann_json openmpi openssl zlib giflib libutf8proc libwebp
libhwloc isa-l""".split()


def last_commit():
    return run("git", "-C", ROOT, "rev-parse", "HEAD").stdout.strip()


def build_consumer(folder, *options):
    shutil.copytree(Path(__file__).parent / "consumer", folder / "consumer")
    run("cmake", "-S", folder / "consumer", "-B", folder / "build", *options)
    run("cmake", "--build", folder / "build")
    consumer = folder / "build/consumer"
    assert float(run(consumer, "cpu", folder / "double.keras").stdout) == pytest.approx(6, 1e-3)
    return consumer


def assert_program_trains(program, folder, *options):
    data, history = save_data(folder / "data.npz", x=X, y=Y), folder / "history.json"
    files = [saved_classifier(folder), "--data", data, "--history", history]
    run(program, "train", *files, "--epochs", 20, *options)
    losses = json.loads(history.read_text())["history"]["loss"]
    assert losses[-1] < losses[0]


def assert_no_path_in(folder, path):
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert files
    assert [file for file in files if os.fsencode(f"{path}/") in file.read_bytes()] == []


def test_the_installed_package(tmp_path):
    run("cmake", "--install", ROOT / "build", "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    assert_no_path_in(prefix, ROOT)
    assert_program_trains(prefix / "bin/lockstep", tmp_path)
    consumer = build_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    loaded = run("ldd", consumer).stdout
    assert "liblockstep" in loaded and "libcurl" not in loaded and "libmpi" not in loaded


@pytest.mark.packages
def test_fetch_content_without_the_optional_parts(tmp_path):
    off = [f"-DLOCKSTEP_WITH_{name}=OFF" for name in ("PJRT", "GCS")]
    source = [f"-DLOCKSTEP_URL={ROOT.as_uri()}", f"-DLOCKSTEP_COMMIT={last_commit()}"]
    consumer = build_consumer(tmp_path, *source, *off, "-DLOCKSTEP_WERROR=ON")
    output = tmp_path / "unused.keras"
    assert "LOCKSTEP_WITH_PJRT=ON" in run(consumer, "xla-cpu", output, status=1).stderr
    # First, so that a build which does have Cloud Storage is never sent there.
    assert b"googleapis.com" not in consumer.read_bytes()
    assert "LOCKSTEP_WITH_GCS=ON" in run(consumer, "cpu", "gs://none/m.keras", status=1).stderr


@pytest.mark.packages
def test_the_deb(tmp_path):
    run("cpack", "--config", ROOT / "build/CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("*.deb")
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    program = tmp_path / "root/usr/bin/lockstep"
    assert_program_trains(program, tmp_path)
    build_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={tmp_path}/root/usr")

    depends = set(re.findall(r"[\w.+-]+", run("dpkg-deb", "--field", package, "Depends").stdout))
    libraries = re.findall(r"NEEDED +(\S+)", run("objdump", "-p", program).stdout)
    assert libraries
    for library in libraries:
        owners = re.findall(r"^[^:]+", run("dpkg", "--search", f"*/{library}").stdout, re.MULTILINE)
        assert depends.intersection(owners), library


def assert_pip_installs(requirement, folder):
    """Into an environment that has no Keras and is never activated."""
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", requirement, "xla-cpu-pjrt")
    (package,) = folder.glob("venv/lib/*/site-packages/lockstep")
    assert {"py.typed", "_native.pyi"} <= set(os.listdir(package))
    assert_program_trains(folder / "venv/bin/lockstep", folder, "--device", "xla-cpu")
    script = f"""
import lockstep, numpy
data = numpy.load({str(folder / "data.npz")!r})
model = lockstep.load_model({str(folder / "model.keras")!r}, device="xla-cpu")
losses = model.fit(data["x"], data["y"], epochs=20).history["loss"]
assert losses[-1] < losses[0]
"""
    run(folder / "venv/bin/python", "-c", script)


@pytest.mark.packages
def test_a_built_wheel(tmp_path):
    with tempfile.TemporaryDirectory() as source:
        run("git", "clone", ROOT, source)
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    (wheel,) = tmp_path.glob("*.whl")
    shutil.unpack_archive(wheel, tmp_path / "contents", "zip")
    assert_no_path_in(tmp_path / "contents", source)
    assert_pip_installs(wheel, tmp_path)


@pytest.mark.packages
def test_pip_from_git(tmp_path):
    assert_pip_installs(f"git+{ROOT.as_uri()}@{last_commit()}", tmp_path)


@pytest.mark.packages
def test_conda_forge(tmp_path):
    micromamba, folder = shutil.which("micromamba"), ROOT / "build/conda"
    assert micromamba, "this test needs micromamba on the PATH"
    if not (folder / "env").exists():
        run(micromamba, "create", "-y", "-p", folder / "env", "-c", "conda-forge", *CONDA_PACKAGES)
    cmake = partial(run, micromamba, "run", "-p", folder / "env", "cmake")
    options = ["-DLOCKSTEP_BUILD_EXAMPLES=OFF", "-DLOCKSTEP_WERROR=ON"]
    cmake("-S", ROOT, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={folder}/env", *options)
    cmake("--build", folder / "build")
    cmake("--install", folder / "build", "--prefix", tmp_path)
    program = tmp_path / "bin/lockstep"
    assert f"{folder}/env/lib/libhwloc.so" in run("ldd", program).stdout
    run(program, "doctor")
    assert_program_trains(program, tmp_path)
