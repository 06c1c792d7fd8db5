"""Training with its folder in a bucket: the limit on writes, and jobs that meet there."""

import contextlib
import subprocess
import threading

import numpy as np
import pytest
from cloud import Answer
from harness import BIN, lockstep
from small_model import X, Y, saved_classifier

MARK = "run/checkpoints/.writer"
DISPLACED = "another job has written to gs://bucket/run"


@pytest.fixture
def train(monkeypatch, tmp_path, bucket):
    # A call that is held back must not time out.
    monkeypatch.setenv("LOCKSTEP_STORAGE_TIMEOUT", "900")
    np.savez("d.npz", x=X, y=Y)
    files = [saved_classifier(tmp_path), "--data", "d.npz", "--model-dir", bucket / "run"]
    return ["train", *files, "--verbose", 0]


@contextlib.contextmanager
def running(*words):
    command = list(map(str, [BIN / "lockstep", *words]))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        try:
            yield job
        finally:
            job.kill()


class Stall:
    """Holds back the call that would change an object, as a frozen job or a slow network does."""

    def __init__(self, gateway, method, name):
        self.has_begun, self.ends = threading.Event(), threading.Event()
        answer = gateway.answer

        def answer_later(call):
            is_wanted = call.method == method and name in (gateway.target(call)[0] or "")
            if is_wanted and not self.has_begun.is_set():
                self.has_begun.set()
                self.ends.wait(120)
            return answer(call)

        gateway.answer = answer_later

    def __enter__(self):
        assert self.has_begun.wait(120)

    def __exit__(self, *error):
        self.ends.set()


def contents(bucket):
    return {name: bucket.read(name) for name in bucket.names()}


def test_logs_keep_to_the_limit_and_end_whole(train, tmp_path, gateway, bucket):
    gateway.write_limit = 429
    options = ["--epochs", 60, "--checkpoint-every", 10**6]
    lockstep(*train, *options)
    lockstep(*[tmp_path / "run" if word == bucket / "run" else word for word in train], *options)
    for name in ("run/log.csv", "run/curves.svg"):
        assert bucket.read(name) == (tmp_path / name).read_bytes()
        assert name not in gateway.limited


def test_training_does_not_wait_for_a_log(train, gateway, bucket):
    log, checkpoint = Stall(gateway, "PUT", "log.csv"), Stall(gateway, "PUT", ".ckpt")
    with running(*train, "--epochs", 5, "--checkpoint-every", 10**6) as job:
        with log, checkpoint:
            assert "run/log.csv" not in bucket.names()
        assert job.wait(120) == 0
    assert len(bucket.read("run/log.csv").splitlines()) == 6


def test_a_log_that_cannot_be_written_is_an_error(train, gateway):
    gateway.fail("POST .*log.csv", gateway.forward, Answer(403))
    assert "log.csv: access is denied" in lockstep(*train, status=1).stderr


@pytest.mark.parametrize("name", ["log.csv", ".ckpt"])
def test_a_stalled_job_changes_nothing_of_its_successor(train, gateway, bucket, name):
    lockstep(*train, "--epochs", 1)
    stall = Stall(gateway, "PUT", name)
    # With a checkpoint only at its end, the first job leaves the second the same start.
    options = [*train, "--epochs", 3, "--checkpoint-every", 10**6]
    with running(*options) as first:
        with stall:
            lockstep(*options)
            written = contents(bucket)
        assert DISPLACED in first.communicate(timeout=120)[1]
    assert first.returncode == 1
    now = contents(bucket)
    assert {name: now[name] for name in written} == written


def test_a_stalled_removal_spares_what_was_written_since(train, gateway, bucket):
    stall = Stall(gateway, "DELETE", ".ckpt")
    with running(*train, "--epochs", 10**6) as job:
        with stall:
            oldest = min(name for name in bucket.names() if name.endswith(".ckpt"))
            bucket.write(MARK, b"the mark of another job")
            bucket.write(oldest, b"its checkpoint")
        assert DISPLACED in job.communicate(timeout=120)[1]
    assert bucket.read(oldest) == b"its checkpoint"


def test_of_two_jobs_that_start_together_one_goes_on(train, gateway, bucket):
    stall = Stall(gateway, "PUT", MARK)
    with running(*train, "--epochs", 2) as first:
        with stall:
            lockstep(*train, "--epochs", 3)
            written = contents(bucket)
        assert DISPLACED in first.communicate(timeout=120)[1]
    assert contents(bucket) == written


def test_a_job_that_is_refused_takes_nothing_over(train, bucket):
    lockstep(*train)
    mark = bucket.read(MARK)
    assert "another run" in lockstep(*train, "--batch-size", 3, status=1).stderr
    assert bucket.read(MARK) == mark


def test_a_mark_whose_answer_was_lost_still_counts(train, gateway):
    def lose_the_answer(call):
        gateway.forward(call)
        return Answer(410)

    gateway.fail("PUT", lose_the_answer)
    lockstep(*train)
    assert len(gateway.changes[MARK]) == 1 and len(gateway.seen("POST .*writer")) == 2
