"""Jobs of several processes, on real Open MPI."""

import os
import re
import subprocess
from tempfile import mkdtemp

import keras
import pytest
from harness import (
    BIN,
    LOCAL_MPIRUN,
    MPIRUN,
    ONLY_LOOPBACK,
    PRIVATE_MOUNTS,
    assert_close,
    assert_same_variables,
    integers,
    normal,
    run,
    save_data,
)
from keras import layers as L


@pytest.fixture
def training(tmp_path):
    """A command to train with, and the model that it gives in one process."""
    layers = [L.Conv2D(3, 2, activation="tanh"), L.BatchNormalization(), L.Flatten()]
    model = keras.Sequential([keras.Input((4, 4, 1)), *layers, L.Dropout(0.3), L.Dense(3)])
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.save(tmp_path / "start.keras")
    data = save_data(tmp_path / "data.npz", x=normal(29, 4, 4, 1), y=integers(3, 29))
    command = [BIN / "lockstep", "train", tmp_path / "start.keras", "--data", data]
    command += [
        "--batch-size",
        7,
        "--epochs",
        2,
        "--validation-split",
        0.2,
        "--verbose",
        2,
        "--output",
    ]
    run(*command, tmp_path / "one.keras")
    return [*command, tmp_path / "job.keras"], keras.saving.load_model(tmp_path / "one.keras")


@pytest.mark.parametrize(("ranks", "replicas"), [(2, 1), (3, 1), (4, 1), (2, 2)])
def test_ranks_match_one_process(training, tmp_path, ranks, replicas):
    command, expected = training
    printed = run(*LOCAL_MPIRUN, "-n", ranks, *command, "--replicas", replicas).stdout
    assert printed.count("Epoch 2/2") == printed.count("Saved") == 1
    assert f"Training on {ranks * replicas} cpu replicas" in printed
    assert_same_variables(keras.saving.load_model(tmp_path / "job.keras"), expected)


# Two network namespaces joined by a veth pair, inside a private mount namespace.
TWO_HOSTS = """
set -e
mount -t tmpfs none /run
ip netns add far
ip link add near type veth peer name far netns far
ip address add 10.77.0.1/24 dev near
ip -n far address add 10.77.0.2/24 dev far
for link in lo near; do ip link set $link up; done
for link in lo far; do ip -n far link set $link up; done
"$@"
awk '/near/ {print "received", $2}' /proc/net/dev
"""


def test_ranks_in_two_network_namespaces(training, tmp_path):
    command, expected = training
    agent = tmp_path / "agent"
    agent.write_text(
        '#!/bin/sh\nshift\nexec ip netns exec far unshare -u sh -c "hostname far; $*"\n'
    )
    agent.chmod(0o755)
    launch = [*MPIRUN, "--mca", "btl", "self,tcp", "--mca", "plm_rsh_agent", agent]
    launch += ["--host", "10.77.0.1,10.77.0.2", "-n", 2]
    printed = run(*PRIVATE_MOUNTS, "--net", "sh", "-c", TWO_HOSTS, "sh", *launch, *command).stdout
    assert int(re.search(r"received (\d+)", printed)[1]) > 5000
    assert_same_variables(keras.saving.load_model(tmp_path / "job.keras"), expected)


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("shards", 3 * [f"steps 5 sum {2**16 - 1} read 0"]),
        ("tuned", 3 * [f"steps 5 sum {2**16 - 1} read 0"]),
        ("stop", 2 * [f"steps 4 sum {2**8 - 1} read 0"]),
        ("stop_early", 2 * [f"steps 4 sum {2**8 - 1} read 0"]),
        ("uneven", 2 * [f"steps 10 sum {2**20 - 1} read 0"]),
        ("calls", 2 * ["2 2"]),
        ("reads", 2 * [f"steps 5 sum {2**20 - 1} read 10"]),
        ("store", ["100000 false", "100001 false"]),
    ],
)
def test_hosts_agree(name, lines):
    printed = run(*LOCAL_MPIRUN, "-n", len(lines), BIN / "host_scenarios", name).stdout
    assert sorted(printed.splitlines()) == lines


@pytest.mark.parametrize(
    ("name", "words"),
    [("die", "signal 9"), ("freeze", "waited 3 seconds"), ("unmarked", "the hosts' data differ")],
)
def test_trouble_ends_the_job_with_an_error(name, words):
    command = [*LOCAL_MPIRUN, "-n", "2", BIN / "host_scenarios", name]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode != 0
    assert words in done.stdout + done.stderr


def test_only_a_binding_that_the_user_chose_stays():
    def cores(*options):
        return run(*LOCAL_MPIRUN, "-n", 2, *options, BIN / "host_scenarios", "cores").stdout.split()

    assert cores() == 2 * [str(len(os.sched_getaffinity(0)))]
    assert cores("--bind-to", "hwthread:overload-allowed") == ["1", "1"]


def test_tasks_that_mpi_does_not_join_are_refused():
    slurm = {"SLURM_NTASKS": "3", "SLURM_PROCID": "1", "PMI_RANK": "1"}
    command = [*ONLY_LOOPBACK, BIN / "host_scenarios", "shards"]
    done = run(*command, env=os.environ | slurm, status=1)
    assert "3 processes were started (SLURM_NTASKS), but MPI joined 1" in done.stderr


def test_a_run_resumes_from_whichever_host_has_the_newest_checkpoint(training, tmp_path):
    command, _ = training
    disks = [tmp_path / "first", tmp_path / "second"]

    def start(chief, other, epochs):
        own = [*command, "--model-dir", "run"]
        own[own.index("--epochs") + 1] = epochs
        hosts = ["-n", 1, "--wdir", chief, *own, ":", "-n", 1, "--wdir", other, *own]
        return run(*LOCAL_MPIRUN, *hosts).stdout

    for disk in disks:
        disk.mkdir()
    start(*disks, 1)
    assert "Epoch 1/2" not in start(*reversed(disks), 2)
    # The chief has the first epoch, and the other host the second.
    assert "Epoch 2/2" not in start(*disks, 2)
    assert_same_variables(keras.saving.load_model(tmp_path / "job.keras"), training[1])


@pytest.mark.parametrize("example", ["custom_step", "custom_loop"])
def test_examples_run_unchanged_everywhere(example, tmp_path):
    def result(*command):
        (found,) = re.findall(r"Result: (\S+)", run(*command, cwd=mkdtemp(dir=tmp_path)).stdout)
        return float(found)

    expected = result(BIN / example)
    assert 1 < expected < 3 if example == "custom_step" else expected < 0.3
    assert_close(result(BIN / example, "cpu", 3), expected)
    assert_close(result(BIN / example, "xla-cpu", 4), expected)
    assert_close(result(*LOCAL_MPIRUN, "-n", 3, BIN / example), expected)
