"""A plugin for the pytest that runs this folder."""

import sys

import pytest

import lockstep

sys.modules["tensorflow"] = None
lockstep.use_as_keras_backend()


@pytest.fixture(autouse=True)
def fresh_backend(monkeypatch, tmp_path):
    import keras

    monkeypatch.chdir(tmp_path)
    keras.backend.clear_session(free_memory=False)
    keras.utils.set_random_seed(0)
    lockstep.set_strategy("cpu", threads=1)
