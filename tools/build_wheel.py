"""Builds the manylinux wheel into dist/. `./dev package` runs it in the environment that it needs.

usage: build_wheel.py FOLDER, which holds that environment as env/ and the old C++ runtime as old/
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import files, version
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PLATFORM = "manylinux_2_28_x86_64"
MOST_MIB = 40

# What is compiled into the module, by where it comes from. Shared libraries are found in the wheel.
CONDA_CODE = ["cli11", "hdf5", "nlohmann_json"]
PYPI_CODE = ["nanobind"]
DEBIAN_CODE = ["libhwy1", "libprotozero-dev", "libstb-dev"]


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True).strip()


def run_module(*arguments: str | Path, **variables: str) -> None:
    subprocess.run([sys.executable, "-m", *arguments], env=os.environ | variables, check=True)


def borrow_highway(env: Path) -> None:
    """conda-forge's Highway needs a newer libgcc_s than manylinux allows, and Debian's does not."""
    libraries, headers = (
        Path(output_of("pkg-config", f"--variable={name}", "libhwy"))
        for name in ("libdir", "includedir")
    )
    shutil.copytree(headers / "hwy", env / "include/hwy", dirs_exist_ok=True)
    for name in ("libhwy.so", "libhwy.so.1", "pkgconfig/libhwy.pc"):
        shutil.copy2(libraries / name, env / "lib" / name)
    description = env / "lib/pkgconfig/libhwy.pc"
    text = description.read_text()
    description.write_text(
        re.sub(r"(?m)^(lib|include)dir=.*", lambda line: f"{line[1]}dir={env}/{line[1]}", text)
    )


def write_runtime_script(folder: Path) -> Path:
    """Has the linker take from the static C++ library only what an old system's shared one lacks.

    Linking all of it statically would not do: exceptions pass from our module to nanobind's.
    """
    archive = output_of(folder / "env/bin/g++", "-print-file-name=libstdc++.a")
    script = folder / "runtime/libstdc++.so"
    script.parent.mkdir(exist_ok=True)
    script.write_text(f'INPUT("{folder}/old/lib/libstdc++.so.6" "{archive}")\n')
    return script


def compile_wheel(folder: Path, target: Path) -> Path:
    env = folder / "env"
    borrow_highway(env)
    options = {
        "CMAKE_C_COMPILER": env / "bin/gcc",
        "CMAKE_CXX_COMPILER": env / "bin/g++",
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CMAKE_MODULE_LINKER_FLAGS": f'-L"{write_runtime_script(folder).parent}"',
        "CMAKE_PREFIX_PATH": env,
        "LOCKSTEP_STATIC_HDF5": "ON",
        "LOCKSTEP_WITH_GCS": "ON",
        "LOCKSTEP_WITH_PJRT": "ON",
    }
    settings = [f"-Ccmake.define.{name}={value}" for name, value in options.items()]
    settings += [f"-Cbuild-dir={folder}/build", "--no-build-isolation", "--no-deps", "--verbose"]
    # h5cc, which tells CMake what HDF5 needs, must be told of the compiler.
    variables = dict.fromkeys(("HDF5_CC", "HDF5_CLINKER"), f"{env}/bin/gcc")
    variables["PKG_CONFIG_LIBDIR"] = f"{env}/lib/pkgconfig"
    run_module("pip", "wheel", *settings, "--wheel-dir", target, ROOT, **variables)
    return next(target.glob("*.whl"))


def conda_packages_in(contents: Path, env: Path) -> list[dict[str, Any]]:
    records = [json.loads(path.read_text()) for path in env.glob("conda-meta/*.json")]
    owners = {path: record["name"] for record in records for path in record["files"]}
    # auditwheel puts a hash into the name of each library.
    bundled = {re.sub(r"-\w{8}(?=\.so)", "", path.name) for path in contents.glob("*.libs/*")}
    names = {*CONDA_CODE, *(owners[f"lib/{name}"] for name in bundled - {"libhwy.so.1"})}
    by_name = {record["name"]: record for record in records}
    return [by_name[name] for name in names]


def add_licences(contents: Path, env: Path) -> None:
    texts = {"libstdc++": list(env.glob("share/licenses/libstdc++/*"))}
    for record in conda_packages_in(contents, env):
        folder = Path(record["extracted_package_dir"]) / "info/licenses"
        texts["{name}-{version}".format(**record)] = [p for p in folder.rglob("*") if p.is_file()]
    for name in PYPI_CODE:
        found = [Path(path.locate()) for path in files(name) or [] if "LICENSE" in path.name]
        texts[f"{name}-{version(name)}"] = found
    for name in DEBIAN_CODE:
        release = output_of("dpkg-query", "--show", "--showformat=${Version}", name)
        texts[f"{name}-{release}"] = [Path("/usr/share/doc", name, "copyright")]

    licences = next(contents.glob("*.dist-info")) / "licenses"
    for package, paths in texts.items():
        if not paths:
            sys.exit(f"error: the wheel holds code of {package}, whose licence was not found")
        (licences / f"{package}.txt").write_bytes(b"\n\n".join(map(Path.read_bytes, sorted(paths))))


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        plain = compile_wheel(folder, scratch / "plain")
        policy = ["--plat", PLATFORM, "--only-plat"]
        path = f"{folder}/env/bin:{os.environ['PATH']}"
        run_module("auditwheel", "repair", *policy, "--wheel-dir", scratch, plain, PATH=path)
        (repaired,) = scratch.glob("*.whl")
        run_module("wheel", "unpack", "--dest", scratch / "unpacked", repaired)
        (contents,) = (scratch / "unpacked").iterdir()
        add_licences(contents, folder / "env")
        run_module("wheel", "pack", "--dest-dir", scratch, contents)

        mib = repaired.stat().st_size / 2**20
        if mib > MOST_MIB:
            sys.exit(f"error: the wheel has {mib:.1f} MiB, and may have {MOST_MIB}")
        (ROOT / "dist").mkdir(exist_ok=True)
        for earlier in ROOT.glob("dist/keras_lockstep-*.whl"):
            earlier.unlink()
        print(f"{shutil.move(repaired, ROOT / 'dist')}: {mib:.1f} MiB")


if __name__ == "__main__":
    main()
