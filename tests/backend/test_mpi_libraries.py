"""One build finds Open MPI or MPICH when a job starts, and loads neither otherwise."""

import os
import subprocess

import pytest
from harness import BIN, LOCAL_MPIRUN, ONLY_LOOPBACK, run, without_libraries

MPICH = ["mpiexec.mpich", "-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
MPICH = [*ONLY_LOOPBACK, *MPICH, "-genv", "UCX_TLS", "self,sm"]
SCENARIOS = BIN / "host_scenarios"


def error_of(*command, **variables):
    command = list(map(str, command))
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=os.environ | variables
    )
    assert done.returncode != 0
    return done.stdout + done.stderr


def test_a_plain_run_loads_neither_mpi_nor_curl():
    command = [BIN / "lockstep", "doctor", "--help"]
    loaded = run(*command, env=os.environ | {"LD_DEBUG": "files"}).stderr
    assert "libzip" in loaded
    assert [name for name in ("libmpi", "libcurl", "libssl") if name in loaded] == []


@pytest.mark.parametrize("launcher", [LOCAL_MPIRUN, MPICH], ids=["open_mpi", "mpich"])
def test_every_collective_and_dtype(launcher):
    printed = run(*launcher, "-n", 3, SCENARIOS, "collectives").stdout
    sums = "sums 4.5 4.5 6 6442450944 gathered abc"
    assert sorted(printed.splitlines()) == [f"{sums} got 0{to}1{to}2{to}" for to in range(3)]


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("shards", 3 * [f"steps 5 sum {2**16 - 1} read 0"]),
        ("store", ["100000 false", "100001 false"]),
    ],
)
def test_hosts_agree_under_mpich(name, lines):
    assert sorted(run(*MPICH, "-n", len(lines), SCENARIOS, name).stdout.splitlines()) == lines


def test_a_frozen_host_ends_a_job_under_mpich():
    assert "waited 3 seconds" in error_of(*MPICH, "-n", 2, SCENARIOS, "freeze")


def test_a_missing_library_says_what_to_install():
    hidden = without_libraries("libmpich.so.12")
    assert "needs the MPICH (mpich)" in error_of(*hidden, *MPICH, "-n", 2, SCENARIOS, "shards")


@pytest.mark.parametrize(
    ("library", "cause"),
    [("/none/libmpi.so", "/none/libmpi.so: cannot open"), ("libz.so.1", "libz.so.1 has no MPI_")],
)
def test_a_named_library_must_be_mpi(library, cause):
    command = [*LOCAL_MPIRUN, "-n", 2, SCENARIOS, "shards"]
    assert cause in error_of(*command, LOCKSTEP_MPI_LIBRARY=library)
