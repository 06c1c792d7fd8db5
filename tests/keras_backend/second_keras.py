"""A second process, whose Keras runs on Lockstep. The suite's own runs on JAX."""

import atexit
import functools
import importlib
import inspect
import os
import pickle
import subprocess
import sys
import traceback

import numpy as np


@functools.cache
def _process():
    settings = {"KERAS_BACKEND": "lockstep", "KERAS_ALLOW_UNOFFICIAL_BACKEND": "1"}
    environment = os.environ | settings | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, __file__], env=environment, cwd="/", **pipes)
    atexit.register(process.communicate)
    return process


def on_lockstep(function, *args, **kwargs):
    """The result of a module's function there."""
    process = _process()
    pickle.dump((function.__module__, function.__name__, args, kwargs), process.stdin)
    process.stdin.flush()
    try:
        result, failure = pickle.load(process.stdout)
    except EOFError:
        _process.cache_clear()
        result, failure = None, f"the process ended with status {process.wait()}"
    assert failure is None, failure
    return result


def runs_on_lockstep(test):
    return functools.wraps(test)(lambda **parameters: on_lockstep(test, **parameters))


def assert_same(ours, theirs, tolerance):
    """Two lists of arrays."""
    for place, (x, y) in enumerate(zip(ours, theirs, strict=True)):
        assert (x.shape, x.dtype) == (y.shape, y.dtype), (place, x, y)
        np.testing.assert_allclose(
            x.astype(float), y.astype(float), tolerance, tolerance, err_msg=f"result {place}"
        )


def _serve():
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # Keras would import it, which is slow.
    sys.modules["tensorflow"] = None
    importlib.import_module("shared_objects").hold_serialized_objects()
    while sys.stdin.buffer.peek(1):
        module, name, args, kwargs = pickle.load(sys.stdin.buffer)
        try:
            function = inspect.unwrap(getattr(importlib.import_module(module), name))
            importlib.import_module("keras").utils.set_random_seed(0)
            answer = pickle.dumps((function(*args, **kwargs), None))
        except BaseException:
            answer = pickle.dumps((None, traceback.format_exc()))
        answers.write(answer)
        answers.flush()


if __name__ == "__main__":
    _serve()
