"""Each way to get Lockstep from source trains a model, outside the checkout.

Those marked `packages` run with `./dev test packages`. Two build the last commit, to test how it
is fetched and installed. They do not optimize.
"""

import json
import re
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest
from harness import ROOT
from package_checks import (
    ENVIRONMENT,
    assert_no_path_in,
    assert_pip_installs,
    assert_program_trains,
    run,
)

# protozero and stb, which are only headers, are the system's.
CONDA_PACKAGES = """gcc gxx cmake ninja pkg-config cli11 fmt giflib hdf5 isa-l libcurl libhwloc
libhwy libjpeg-turbo libpng libutf8proc libwebp libxml2-devel libzip nlohmann_json openssl
zlib""".split()

UNOPTIMIZED = ["-DCMAKE_BUILD_TYPE=None", "-DLOCKSTEP_WERROR=ON"]


def last_commit():
    return run("git", "-C", ROOT, "rev-parse", "HEAD").stdout.strip()


def sharing_objects(folder):
    """So that ccache sees the same paths below `folder` in every run."""
    return ENVIRONMENT | {"CCACHE_BASEDIR": str(folder), "TMPDIR": str(folder)}


def configure_consumer(folder, *options):
    shutil.copytree(Path(__file__).parent / "consumer", folder / "consumer", dirs_exist_ok=True)
    run("cmake", "-S", folder / "consumer", "-B", folder / "build", *options)


def build_consumer(folder, *options):
    configure_consumer(folder, *options)
    run("cmake", "--build", folder / "build", env=sharing_objects(folder))
    consumer = folder / "build/consumer"
    assert float(run(consumer, "cpu", folder / "double.keras").stdout) == pytest.approx(6, 1e-3)
    return consumer


def test_the_installed_package(tmp_path):
    run("cmake", "--install", ROOT / "build", "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    assert_no_path_in(prefix, f"{ROOT}/")
    assert_program_trains(prefix / "bin/lockstep", tmp_path)
    consumer = build_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    loaded = run("ldd", consumer).stdout
    assert "liblockstep" in loaded and "libcurl" not in loaded and "libmpi" not in loaded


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


@pytest.mark.packages
def test_pip_from_git(tmp_path):
    options = {"CMAKE_ARGS": " ".join(UNOPTIMIZED), "SKBUILD_CMAKE_BUILD_TYPE": "None"}
    env = sharing_objects(tmp_path) | options | {"SKBUILD_BUILD_DIR": "build"}
    source = f"git+{ROOT.as_uri()}@{last_commit()}"
    package = assert_pip_installs(sys.executable, source, tmp_path, env=env)
    assert_no_path_in(package, f"{tmp_path}/pip-")


@pytest.mark.packages
def test_fetch_content_without_the_optional_parts(tmp_path):
    options = [f"-DLOCKSTEP_WITH_{name}=OFF" for name in ("PJRT", "GCS")]
    options += [f"-DLOCKSTEP_URL={ROOT.as_uri()}", f"-DLOCKSTEP_COMMIT={last_commit()}"]
    configure_consumer(tmp_path, *options, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON")
    commands = json.loads((tmp_path / "build/compile_commands.json").read_text())
    (kernel,) = (entry["command"] for entry in commands if entry["file"].endswith("/panel.cpp"))
    assert "-O2" in kernel.split(), "a project without a build type must get a fast library"

    consumer = build_consumer(tmp_path, *UNOPTIMIZED)
    output = tmp_path / "unused.keras"
    assert "LOCKSTEP_WITH_PJRT=ON" in run(consumer, "xla-cpu", output, status=1).stderr
    # First, so that a build which does have Cloud Storage is never sent there.
    assert b"googleapis.com" not in consumer.read_bytes()
    assert "LOCKSTEP_WITH_GCS=ON" in run(consumer, "cpu", "gs://none/m.keras", status=1).stderr


@pytest.mark.packages
def test_the_newest_compiler_and_libraries_of_conda_forge(tmp_path):
    """Optimized, since warnings depend on that. Its folder is kept for the next run."""
    micromamba, folder = shutil.which("micromamba"), ROOT / "build/conda"
    assert micromamba, "this test needs micromamba on the PATH"
    command = "install" if (folder / "env").exists() else "create"
    channel = ["--override-channels", "-c", "conda-forge"]
    run(micromamba, command, "-y", "-p", folder / "env", *channel, *CONDA_PACKAGES)
    cmake = partial(run, micromamba, "run", "-p", folder / "env", "cmake")
    options = ["-GNinja", "-DLOCKSTEP_BUILD_EXAMPLES=OFF", "-DLOCKSTEP_WERROR=ON"]
    cmake("-S", ROOT, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={folder}/env", *options)
    cmake("--build", folder / "build")
    cmake("--install", folder / "build", "--prefix", tmp_path)
    program = tmp_path / "bin/lockstep"
    assert f"{folder}/env/lib/libhwloc.so" in run("ldd", program).stdout
    run(program, "doctor")
    assert_program_trains(program, tmp_path)
