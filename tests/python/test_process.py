"""The Python package among threads, signals, hosts and other libraries."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import LOCAL_MPIRUN, ROOT, run
from small_model import X, Y, classifier, saved_classifier

import lockstep

ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT / "build/python")}
START = """
import sys, numpy as np, lockstep
model = lockstep.load_model(sys.argv[1])
x, y = np.linspace(0, 1, 64).reshape(16, 4), np.arange(16) % 3
"""
FOREVER = dict(steps_per_epoch=10**12, verbose=0)


def command(script, folder):
    return [sys.executable, "-c", script, saved_classifier(folder)]


def test_another_thread_runs_during_fit_and_can_stop_it():
    model, started = lockstep.from_keras(classifier()), threading.Event()
    announce = lockstep.callbacks.LambdaCallback(on_epoch_begin=lambda *_: started.set())
    with ThreadPoolExecutor() as pool:
        fitting = pool.submit(model.fit, X, Y, callbacks=[announce], **FOREVER)
        assert started.wait(60)
        other = lockstep.from_keras(classifier())
        results = list(pool.map(lambda _: other.predict(X, verbose=0), range(8)))
        model.stop_training = True
        assert 0 < fitting.result().steps < FOREVER["steps_per_epoch"]
    np.testing.assert_equal(results, [other.predict(X, verbose=0)] * 8)


@pytest.mark.parametrize(
    ("number", "has_checkpoints"),
    [(signal.SIGINT, False), (signal.SIGINT, True), (signal.SIGTERM, True)],
)
def test_a_signal_ends_an_endless_epoch(tmp_path, number, has_checkpoints):
    script = f"""{START}
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
# From a timer, so that the signal finds no Python code running on this thread.
timer = threading.Timer(0.2, print, ["training"], dict(flush=True))
announce = lockstep.callbacks.LambdaCallback(on_epoch_begin=lambda *_: timer.start())
folder = {str(tmp_path) if has_checkpoints else None!r}
try:
    model.fit(x, y, callbacks=[announce], model_dir=folder, **{FOREVER})
except KeyboardInterrupt:
    print("interrupted", model.fit(x, y, verbose=0).steps)
"""
    options = dict(env=ENVIRONMENT, stdout=subprocess.PIPE, text=True)
    with subprocess.Popen(command(script, tmp_path), **options) as process:
        try:
            assert process.stdout.readline() == "training\n"
            process.send_signal(number)
            result = process.communicate(timeout=60)[0], process.returncode
        finally:
            process.kill()
    assert result == (("interrupted 1\n", 0) if number == signal.SIGINT else ("", 143))
    assert len(list(tmp_path.glob("checkpoints/*.ckpt"))) == has_checkpoints


def test_a_signal_handler_can_end_tuning():
    def ring(*_):
        raise TimeoutError

    model, earlier = lockstep.from_keras(classifier()), signal.signal(signal.SIGALRM, ring)
    before = model.get_weights()
    with pytest.raises(TimeoutError):
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        lockstep.tune(model, X, Y, batch_sizes=[8], trial_steps=10**8, max_seconds=10**6)
    signal.signal(signal.SIGALRM, earlier)
    np.testing.assert_equal(model.get_weights(), before)


@pytest.mark.parametrize("others_first", [False, True])
def test_it_needs_no_keras_and_lives_beside_h5py_and_jax(tmp_path, others_first):
    others = f"""
import h5py, jax
assert jax.numpy.arange(4.0).sum() == 6
held = h5py.File({str(tmp_path / "held.h5")!r}, "w")
held["ones"] = [1, 1]
"""
    ours = f"""{START}
model.compile("sgd", "sparse_categorical_crossentropy", device="xla-cpu")
assert model.fit(x, y, verbose=0).steps == 1
"""
    check = f"""
model.save({str(tmp_path / "ours.h5")!r})
assert "model_weights" in h5py.File({str(tmp_path / "ours.h5")!r})
assert jax.jit(jax.numpy.sum)(held["ones"][:]) == 2
assert model.fit(x, y, verbose=0).steps == 1
assert "keras" not in sys.modules
"""
    script = (others + ours if others_first else ours + others) + check
    assert run(*command(script, tmp_path), env=ENVIRONMENT).stderr == ""


def test_the_module_exports_one_symbol():
    symbols = run("nm", "--dynamic", "--defined-only", lockstep._native.__file__).stdout
    assert symbols.split()[2::3] == ["PyInit__native"]


def test_mpirun_makes_one_job(tmp_path):
    script = f"""{START}
assert (model.replicas, model.fit(x, y, verbose=0).steps) == (2, 1)
if model.is_chief:
    print("chief")
"""
    done = run(*LOCAL_MPIRUN, "-n", 2, *command(script, tmp_path), env=ENVIRONMENT)
    assert done.stdout == "chief\n"
