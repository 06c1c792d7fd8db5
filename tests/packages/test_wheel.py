"""The manylinux wheel of `./dev package`, on systems unlike the one that built it."""

import json
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import LOCAL_MPIRUN, ROOT, save_data
from package_checks import (
    ENVIRONMENT,
    assert_no_path_in,
    assert_pip_installs,
    assert_program_trains,
    run,
)
from small_model import X, Y, saved_classifier

pytestmark = pytest.mark.packages
BUILD = ROOT / "build/wheel"


@pytest.fixture(scope="module")
def wheel():
    run(ROOT / "dev", "package", env=None)
    (built,) = ROOT.glob("dist/keras_lockstep-*.whl")
    return built


@pytest.fixture(scope="module")
def contents(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("contents")
    shutil.unpack_archive(wheel, folder, "zip")
    return folder


@pytest.fixture(scope="module")
def program(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--no-deps", wheel)
    return folder / "bin/lockstep"


def test_what_the_wheel_holds(wheel, contents):
    assert wheel.name.endswith("-cp310-abi3-manylinux_2_28_x86_64.whl")
    assert wheel.stat().st_size <= 40 << 20
    audit = " ".join(run(BUILD / "env/bin/auditwheel", "show", wheel).stdout.split())
    assert int(re.search(r'platform tag: "manylinux_2_(\d+)_x86_64"', audit)[1]) <= 28
    assert_no_path_in(contents / "lockstep", f"{ROOT}/src")
    for binary in contents.rglob("*.so*"):
        assert str(ROOT) not in run("objdump", "-p", binary).stdout.replace(str(binary), "")

    libraries = os.listdir(contents / "keras_lockstep.libs")
    assert [name for name in libraries if re.search("curl|mpi|icu|stdc", name)] == []
    (metadata,) = contents.glob("*.dist-info")
    licences = " ".join(os.listdir(metadata / "licenses"))
    for name in ("LICENSE", "hdf5", "hwloc", "hwy", "jpeg", "nanobind", "openssl", "stb"):
        assert name in licences
    extras = re.findall(r"Provides-Extra: (\S+)", (metadata / "METADATA").read_text())
    assert sorted(extras) == ["cuda", "keras", "tpu", "xla-cpu"]


def test_keras_trains_in_a_bare_root(wheel, tmp_path):
    as_root = [] if os.geteuid() == 0 else ["sudo"]
    root, release = tmp_path / "root", platform.freedesktop_os_release()["VERSION_CODENAME"]
    inside = [*as_root, "chroot", root, "env", "--ignore-environment", "--chdir=/home"]
    inside += ["HOME=/home", "PATH=/usr/bin:/bin"]
    try:
        run(*as_root, "debootstrap", "--variant=minbase", "--include=python3-venv", release, root)
        assert list(root.glob("usr/bin/*cc")) + list(root.glob("usr/lib/*/libcurl*")) == []
        python = run(*inside, "python3", "-c", "import sys; print(sys.version.split()[0])").stdout
        download = ["download", "--only-binary=:all:", f"--python-version={python.strip()}"]
        run(sys.executable, "-m", "pip", *download, "--dest", tmp_path / "given", f"{wheel}[keras]")
        shutil.copy(Path(__file__).with_name("custom_layer.py"), tmp_path / "given")
        saved_classifier(tmp_path / "given")
        save_data(tmp_path / "given/data.npz", x=X, y=Y)
        run(*as_root, "cp", "-rT", tmp_path / "given", root / "home")

        run(*inside, "python3", "-m", "venv", "venv")
        offline = ["--no-index", "--find-links=.", "--no-compile"]
        run(*inside, "venv/bin/pip", "install", *offline, "keras-lockstep[keras]")
        found = json.loads(run(*inside, "venv/bin/python", "custom_layer.py").stdout)
        assert found == {"backend": "lockstep", "gains": pytest.approx([2, -1, 0.5], abs=1e-3)}
        files = ["model.keras", "--data", "data.npz", "--output", "trained.keras"]
        run(*inside, "venv/bin/lockstep", "train", *files)
        assert (root / "home/trained.keras").exists()
    finally:
        run(*as_root, "rm", "-rf", "--one-file-system", root)


@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_other_pythons(wheel, tmp_path, version):
    create = ["create", "-y", "-p", tmp_path / "python", "--override-channels", "-c", "conda-forge"]
    run("micromamba", *create, f"python={version}", env=None)
    assert_pip_installs(tmp_path / "python/bin/python", wheel, tmp_path)


def test_the_program_trains_on_the_oldest_system_libraries(program, tmp_path):
    """glibc 2.28 and the C++ runtime of GCC 7, under a Python that is built to run on those."""
    (system,) = BUILD.glob("env/*/sysroot/lib64")
    old = [system / "ld-linux-x86-64.so.2", "--library-path", system, "--preload"]
    old += [f"{BUILD}/old/lib/libgcc_s.so.1 {BUILD}/old/lib/libstdc++.so.6"]
    (packages,) = program.parents[1].glob("lib/*/site-packages")
    start = f"import sys; sys.path.append({str(packages)!r}); import _lockstep_program as program"
    old += [BUILD / "env/bin/python", "-c", f"{start}; sys.exit(program.main())"]
    script = tmp_path / "old_lockstep"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, old))} "$@"\n')
    script.chmod(0o755)
    assert_program_trains(script, tmp_path)
    assert "absent.keras" in run(script, "summary", "absent.keras", status=1).stderr


def test_the_program_finds_the_systems_mpi_and_curl(program, bucket, tmp_path):
    model, data = saved_classifier(tmp_path), save_data(tmp_path / "data.npz", x=X, y=Y)
    train = [program, "train", model, "--data", data, "--output", "gs://bucket/trained.keras"]
    assert "2 cpu replicas" in run(*LOCAL_MPIRUN, "-n", 2, *train, env=None).stdout
    assert "dense" in run(program, "summary", "gs://bucket/trained.keras", env=None).stdout


def test_the_program_answers_a_signal_itself(program, tmp_path):
    model, data = saved_classifier(tmp_path), save_data(tmp_path / "data.npz", x=X, y=Y)
    train = [program, "train", model, "--data", data, "--epochs", "1000000", "--model-dir", "run"]
    with subprocess.Popen(train, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as process:
        assert any("loss" in line for line in process.stdout)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 128 + signal.SIGINT
    assert list(tmp_path.glob("run/checkpoints/*"))
