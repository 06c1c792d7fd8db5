"""Kills the program, fills its disk and fails its writes. It must end as an unbroken run does."""

import contextlib
import io
import itertools
import json
import os
import random
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
from harness import BIN, LOCAL_MPIRUN, PRIVATE_MOUNTS, assert_close, normal, run, save_data
from keras import layers as L
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


@pytest.fixture
def command(tmp_path):
    """Gives the command for a folder. The labels are mostly noise, so it stops early."""
    layers = [L.Dense(64, "relu", use_bias=False), L.BatchNormalization(), L.Dropout(0.2)]
    model = keras.Sequential([keras.Input((16,)), *layers, L.Dense(2, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.save(tmp_path / "start.keras")
    x = normal(1003, 16)
    data = save_data(tmp_path / "data.npz", x=x, y=x[:, 0] + 2 * normal(1003, seed=1) > 0)

    def make(folder, *options):
        words = [BIN / "lockstep", "train", tmp_path / "start.keras", "--data", data]
        words += ["--epochs", 100, "--validation-split", 0.2, "--batch-size", 16, "--threads", 1]
        words += ["--early-stopping", 6, "--restore-best", "--save-best", f"{folder}/best.keras"]
        words += ["--model-dir", folder, "--history", f"{folder}/history.json"]
        return list(map(str, [*words, "--checkpoint-every", 17, *options]))

    return make


def arrays_of(model_file):
    found = {}

    def note(name, item):
        if isinstance(item, h5py.Dataset):
            found[name] = item[()].tobytes()

    weights = zipfile.ZipFile(io.BytesIO(model_file)).read("model.weights.h5")
    h5py.File(io.BytesIO(weights)).visititems(note)
    return found


def outputs(folder, read=lambda path: Path(path).read_bytes()):
    history = json.loads(read(f"{folder}/history.json"))
    history["epoch_seconds"] = len(history["epoch_seconds"])
    return {
        "history": history,
        **{name: read(f"{folder}/{name}") for name in ["log.csv", "curves.svg"]},
        **{name: arrays_of(read(f"{folder}/{name}")) for name in ["model.keras", "best.keras"]},
    }


def descendants(pid):
    found = []
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, children.read_text().split())
    return found + [further for child in found for further in descendants(child)]


def start(words):
    return subprocess.Popen(
        list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def kill_until_done(command, root, kills, **reading):
    """Kills runs at random instants, and starts them again. Returns the last run's folder."""
    began = time.monotonic()
    run(*command(f"{root}/unbroken"))
    seconds = time.monotonic() - began
    expected = outputs(f"{root}/unbroken", **reading)
    assert 6 < expected["history"]["epoch_seconds"] < 100
    # A few kills must reach past a slow start; many can come in quick succession.
    longest = seconds * (0.9 if kills < 10 else 0.4)
    chance, resumed = random.Random(0), 0
    for attempt in itertools.count():
        folder = f"{root}/{attempt}"
        while True:
            job = start(command(folder))
            try:
                job.wait(chance.uniform(0, longest) if kills > 0 or not resumed else 600)
            except subprocess.TimeoutExpired:
                for pid in [job.pid, *descendants(job.pid)]:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            printed = job.communicate()[0]
            assert "warning" not in printed
            resumed += "Resuming from step" in printed
            if job.returncode != -signal.SIGKILL:
                break
            kills -= 1
        assert job.returncode == 0, printed
        assert outputs(folder, **reading) == expected
        if kills <= 0 and resumed:
            return folder


def test_fifty_kills_change_nothing(command, tmp_path):
    folder = Path(kill_until_done(command, tmp_path, 50))
    assert not list(folder.glob("*.partial")) + list(folder.glob("checkpoints/*.partial"))
    events = EventAccumulator(str(folder / "validation")).Reload().Scalars("epoch_loss")
    losses = outputs(folder)["history"]["history"]["val_loss"]
    assert {event.step: event.value for event in events} == dict(enumerate(np.float32(losses)))


def test_kills_of_a_pipeline_with_prefetch(tmp_path):
    kill_until_done(lambda folder: [BIN / "long_run", folder], tmp_path, 50)


def test_kills_under_mpirun(command, tmp_path):
    kill_until_done(lambda folder: [*LOCAL_MPIRUN, "-n", 2, *command(folder)], tmp_path, 5)


def test_kills_of_sharded_ranks(command, tmp_path):
    model = keras.Sequential([keras.Input((16,)), L.Dense(515, "relu"), L.Dense(2, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.save(tmp_path / "start.keras")
    launch = [*LOCAL_MPIRUN, "-n", 2]
    kill_until_done(lambda folder: [*launch, *command(folder, "--shard", "weights")], tmp_path, 4)


def test_kills_on_xla(command, tmp_path):
    kill_until_done(lambda folder: command(folder, "--device", "xla-cpu"), tmp_path, 5)


def test_kills_in_a_bucket(command, bucket):
    def read(path):
        return bucket.read(path.removeprefix(bucket / ""))

    kill_until_done(
        lambda folder: command(folder, "--checkpoint-every", 150), bucket / "runs", 5, read=read
    )


def wait_for_checkpoint(folder, job):
    while not list(folder.glob("checkpoints/step-*")):
        assert job.poll() is None, job.communicate()[0]
        time.sleep(0.002)


ENDLESS = ["--early-stopping", 10**6, "--epochs", 10**6]


def finish_like_one_process(command, tmp_path, printed, launcher=(), *options):
    """Goes on from an interruption for two more epochs."""
    step = int(printed.split("at step ")[1].split(".")[0])
    assert f"Saved {tmp_path}/run/checkpoints/step-{step:09}.ckpt" in printed
    longer = [*ENDLESS, "--epochs", step // 51 + 2]
    resumed = run(*launcher, *command(tmp_path / "run", *longer, *options))
    assert f"Resuming from step {step}," in resumed.stdout
    run(*command(tmp_path / "unbroken", *longer))
    return outputs(tmp_path / "run"), outputs(tmp_path / "unbroken")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_exits(command, tmp_path, number):
    job = start(command(tmp_path / "run", *ENDLESS))
    wait_for_checkpoint(tmp_path / "run", job)
    job.send_signal(number)
    printed = job.communicate()[0]
    assert job.returncode == 128 + number, printed
    resumed, unbroken = finish_like_one_process(command, tmp_path, printed)
    assert resumed == unbroken


@pytest.mark.parametrize("then", [(), ([*LOCAL_MPIRUN, "-n", 3],), ((), "--device", "xla-cpu")])
def test_a_signal_to_one_rank_stops_all_and_the_run_moves_on(command, tmp_path, then):
    job = start([*LOCAL_MPIRUN, "-n", 2, *command(tmp_path / "run", *ENDLESS)])
    wait_for_checkpoint(tmp_path / "run", job)
    os.kill(max(descendants(job.pid)), signal.SIGTERM)
    printed = job.communicate()[0]
    assert job.returncode == 128 + signal.SIGTERM, printed
    resumed, unbroken = finish_like_one_process(command, tmp_path, printed, *then)
    assert_close(resumed["history"]["history"]["loss"], unbroken["history"]["history"]["loss"])


def test_a_failure_at_each_write_loses_nothing(command, tmp_path):
    short = ["--epochs", 2, "--checkpoint-every", 40]
    run(*command(tmp_path / "unbroken", *short))
    expected = outputs(tmp_path / "unbroken")
    for number in itertools.count(1):
        folder = tmp_path / str(number)
        failing = {"LD_PRELOAD": str(BIN / "libfailing_writes.so"), "FAIL_AT": str(number)}
        done = subprocess.run(
            command(folder, *short), capture_output=True, text=True, env=os.environ | failing
        )
        if "[injected]" not in done.stderr:
            break
        assert done.returncode == 1
        assert f"cannot write {folder}/" in done.stderr
        assert "Saved" not in done.stdout
        assert run(*command(folder, *short)).stderr == ""
        assert outputs(folder) == expected
    assert number > 30


FULL_DISK = """
mount -t tmpfs -o size=2m none "$1"
disk=$1 && copy=$2 && shift 2
"$@" --epochs 2 >/dev/null
cat /dev/zero >"$disk/filler" 2>/dev/null
"$@" 2>&1
echo "status $?"
rm "$disk/filler"
"$@" 2>&1
cp -r "$disk/run" "$copy"
"""


def test_a_full_disk_leaves_the_last_checkpoint_whole(command, tmp_path):
    disk, copy = tmp_path / "disk", tmp_path / "copy"
    disk.mkdir()
    printed = run(*PRIVATE_MOUNTS, "sh", "-c", FULL_DISK, "sh", disk, copy, *command(disk / "run"))
    failed, resumed = printed.stdout.split("status 1\n")
    assert "No space left" in failed
    assert "Saved" not in failed
    assert resumed.startswith("Resuming from step 102,")
    run(*command(tmp_path / "unbroken"))
    assert outputs(copy) == outputs(tmp_path / "unbroken")


def test_appended_rows_do_not_repeat_after_a_kill_before_any_checkpoint(command, tmp_path):
    (tmp_path / "run").mkdir()
    words = command(tmp_path / "run", "--initial-epoch", 1, "--epochs", 3)
    run(*words)
    expected = outputs(tmp_path / "run")
    for path in tmp_path.glob("run/checkpoints/step-*"):
        path.unlink()
    run(*words)
    assert outputs(tmp_path / "run") == expected
