"""The paths of GPUs and TPUs, through a plugin that poses as one: programs/fake_accelerator.cpp."""

import os
import re
import shutil
import subprocess

import keras
import numpy as np
import pytest
from harness import (
    BIN,
    LOCAL_MPIRUN,
    ROOT,
    assert_close,
    assert_same_variables,
    integers,
    lockstep,
    normal,
    run,
    save_data,
)
from keras import layers as L

DETERMINISTIC = "xla_gpu_exclude_nondeterministic_ops"


class Fake:
    def __init__(self, folder, monkeypatch):
        self.folder, self.set = folder, monkeypatch.setenv
        self.set("FAKE_PLUGIN", str(ROOT / "build/pjrt/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"))
        self.set("FAKE_LOG", str(folder / "log"))
        self.set("XLA_FLAGS", "--xla_cpu_use_xnnpack=false")
        self.set("HOME", str(folder / "home"))
        for name in ("XDG_CACHE_HOME", "LOCKSTEP_COMPILE_CACHE", "CUDA_VISIBLE_DEVICES"):
            monkeypatch.delenv(name, raising=False)
        self.cache = folder / "home/.cache/lockstep"
        self.pose_as("cuda")

    def pose_as(self, platform, devices=1):
        self.set("FAKE_PLATFORM", platform)
        self.set("FAKE_DEVICES", str(devices))
        plugin = self.folder / f"{platform}_plugin.so"
        shutil.copy2(BIN / "libfake_accelerator.so", plugin)
        self.device = f"pjrt:{plugin}"

    def take_log(self, host=0):
        """The rest of each line, by its first word."""
        path, found = self.folder / f"log{host}", {}
        for word, *rest in map(str.split, path.read_text().splitlines()):
            found.setdefault(word, []).append(rest)
        path.unlink()
        return found


@pytest.fixture
def fake(tmp_path, monkeypatch):
    return Fake(tmp_path, monkeypatch)


def save_job(folder, x, y, width=3):
    layers = [keras.Input(x.shape[1:]), L.Rescaling(1 / 255), L.Flatten(), L.Dense(width, "tanh")]
    model = keras.Sequential([*layers, L.Dense(1)])
    model.compile(keras.optimizers.SGD(0.001, momentum=0.9), "mse")
    model.save(folder / "start.keras")
    return [folder / "start.keras", "--data", save_data(folder / "data.npz", x=x, y=y)]


def trained(job, *options, launcher=()):
    run(*launcher, BIN / "lockstep", "train", *job, "--output", "out.keras", *options)
    return keras.saving.load_model("out.keras")


@pytest.fixture
def job(tmp_path):
    return [*save_job(tmp_path, 100 * normal(24, 5), normal(24, 1)), "--batch-size", 4]


def test_a_gpu_gets_narrow_images_and_only_the_stacks_that_it_needs(fake, tmp_path):
    images = integers(256, 46, 128, 128, 1).astype("uint8")
    job = [*save_job(tmp_path, images, normal(46, 1)), "--batch-size", 2]
    # A call of 20 steps, which ends within a block, and one of 3.
    options = ["--steps-per-execution", 20]
    assert_same_variables(trained(job, "--device", fake.device, *options), trained(job))
    log = fake.take_log()
    stacks = [int(words[1]) for words in log["upload"] if words[0] == "uint8"]
    assert stacks == [5, 15, 5]
    assert (tmp_path / "log-programs").read_text().count("stablehlo.while") == 2
    assert log["compiled"] == [[DETERMINISTIC, "xla_gpu_memory_limit_slop_factor"]]
    assert log["PJRT_GPU_ENABLE_ASYNC_DISPATCH"] == [["1"]]

    lockstep("predict", *job, "--output", "gpu.npy", "--device", fake.device, *options)
    assert_close(np.load("gpu.npy"), keras.saving.load_model(job[0])(images))


def test_a_fault_within_a_block_ends_the_call_at_its_step(fake, tmp_path):
    y = normal(24, 1)
    y[9] = 3e38
    job = [*save_job(tmp_path, normal(24, 5), y), "--batch-size", 4, "--no-shuffle", "--no-save"]
    assert "at step 3;" in lockstep("train", *job, "--device", fake.device, status=1).stderr


def test_gpu_options_are_ones_that_xla_knows_and_the_users_flags_win(fake, job):
    fake.pose_as("cuda", devices=2)
    fake.set("XLA_FLAGS", f"{os.environ['XLA_FLAGS']} --{DETERMINISTIC}=false")
    trained(job, "--device", fake.device)
    (names,) = fake.take_log()["compiled"]
    assert DETERMINISTIC not in names
    assert "xla_gpu_enable_latency_hiding_scheduler" in names
    assert sum("pipeline" in name for name in names) == 3
    assert sum("combine_threshold" in name for name in names) == 3


@pytest.mark.parametrize(("trouble", "refusals"), [("", 7), ("fusion", 1)])
def test_options_that_a_tpu_refuses_are_left_out(fake, job, trouble, refusals):
    fake.pose_as("tpu", devices=2)
    fake.set("FAKE_TROUBLE", trouble)
    assert_same_variables(trained(job, "--device", fake.device), trained(job))
    log = fake.take_log()
    assert len(log["refused"]) == refusals
    assert "xla_tpu_overlap_compute_collective_tc" in log["refused"][0]
    assert log["LIBTPU_INIT_ARGS"] == [["--xla_tpu_use_enhanced_launch_barrier=true"]]


def test_a_slice_that_never_forms_is_an_error(fake, job):
    fake.pose_as("tpu")
    fake.set("FAKE_TROUBLE", "start")
    done = lockstep("train", *job, "--device", fake.device, "--timeout", 1, status=1)
    assert "did not start within 1 seconds" in done.stderr


def test_the_devices_memory_decides_the_sharding(fake, tmp_path):
    fake.pose_as("cuda", devices=4)
    job = save_job(tmp_path, normal(8, 256), normal(8, 1), width=256)
    fake.set("FAKE_MEMORY", "300000")
    done = lockstep("train", *job, "--no-save", "--device", fake.device)
    assert "shard the weights" in done.stderr
    assert "stablehlo.reduce_scatter" in (tmp_path / "log-programs").read_text()


def test_a_second_run_compiles_nothing_unless_the_flags_change_or_loading_fails(fake, job):
    command = ["evaluate", *job, "--device", fake.device, "--verbose", 0]

    def compilations():
        assert lockstep(*command).stdout == expected
        return len(fake.take_log().get("compiled", []))

    expected = lockstep(*command).stdout
    assert len(fake.take_log()["compiled"]) == len(list(fake.cache.iterdir())) == 1
    assert compilations() == 0
    for name, value in [("FAKE_TROUBLE", "load"), ("LOCKSTEP_COMPILE_CACHE", "off")]:
        fake.set(name, value)
        assert compilations() == 1
        fake.set(name, "")
    fake.set("XLA_FLAGS", "")
    assert compilations() == 1


def test_xla_cpu_caches_only_when_asked_and_a_bad_folder_is_a_warning(fake, job, tmp_path):
    command = ["evaluate", *job, "--device", "xla-cpu"]
    lockstep(*command)
    assert not (tmp_path / "home").exists()
    fake.set("LOCKSTEP_COMPILE_CACHE", str(tmp_path / "data.npz/cache"))
    assert "is not cached: cannot write to" in lockstep(*command).stderr


def as_two_hosts(command, first=(), second=()):
    """Each may have variables of its own."""
    return [*LOCAL_MPIRUN, "-n", 1, "env", *first, *command, ":", "-n", 1, "env", *second, *command]


def test_hosts_launch_alike_and_hit_or_miss_together(fake, job, tmp_path):
    expected = trained(job)
    command = [BIN / "lockstep", "train", *job, "--output", "job.keras", "--device", fake.device]

    def logs(second_cache, *variables):
        own = [[f"LOCKSTEP_COMPILE_CACHE={name}", *variables] for name in ("first", second_cache)]
        run(*as_two_hosts(command, *own))
        assert_same_variables(keras.saving.load_model("job.keras"), expected)
        return fake.take_log(0), fake.take_log(1)

    first, second = logs("second")
    assert (first["visible"], second["visible"]) == ([["0"]], [["1"]])
    assert first["launch"] == second["launch"]
    assert len({number for (number,) in first["launch"]} - {"0"}) == len(first["launch"])
    programs = len(first["compiled"])
    # All but the program by which they agree.
    first, second = logs("second", "CUDA_VISIBLE_DEVICES=3")
    assert len(first["compiled"]) == len(second["compiled"]) == 1 < programs
    assert first["visible"] == second["visible"] == [[]]
    first, second = logs("empty")
    assert len(first["compiled"]) == len(second["compiled"]) == programs


def error_of(command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)
    assert done.returncode != 0
    return done.stderr


def test_hosts_with_different_programs_fail_instead_of_waiting(fake, job):
    command = [BIN / "lockstep", "train", *job, "--no-save", "--device", fake.device]
    assert "run different programs" in error_of([*as_two_hosts(command), "--loss", "mae"])


def test_a_launch_that_never_ends_is_an_error(fake, job):
    fake.set("FAKE_TROUBLE", "launch")
    command = [BIN / "lockstep", "train", *job, "--device", fake.device, "--timeout", 2]
    # On a busy machine, the same deadline may end the start instead.
    assert re.search("did not (finish|start) within 2 seconds", error_of(as_two_hosts(command)))
