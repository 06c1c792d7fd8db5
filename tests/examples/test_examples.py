import gzip
import re
from pathlib import Path

import keras
import numpy as np
import pytest
from harness import BIN, ROOT, run

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def test_the_demo_reaches_89_percent_and_keras_agrees(tmp_path):
    printed = run(BIN / "fashion_mnist", tmp_path / "model.keras").stdout
    accuracy = float(re.search(r"Test accuracy: (\S+)", printed)[1])
    assert accuracy >= 0.89

    def read(name, offset):
        return np.frombuffer(gzip.decompress((FASHION_MNIST / name).read_bytes()), "u1")[offset:]

    x = read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28, 1) / np.float32(255)
    y = read("t10k-labels-idx1-ubyte.gz", 8)
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert model.evaluate(x, y, 500, verbose=0)[1] == pytest.approx(accuracy, abs=2e-4)


def test_the_template_saves_a_model_that_keras_trains_on(tmp_path):
    printed = run(BIN / "lstm_template", "--model-dir", tmp_path / "run").stdout
    assert re.findall(r"Epoch (\d)/3 - 10 steps", printed) == ["1", "2", "3"]
    model = keras.saving.load_model(tmp_path / "run/model.keras")
    assert (model.input_shape, model.count_params()) == ((None, 5, 3), 571)
    model.train_on_batch(np.ones((2, 5, 3)), np.ones((2, 1)))
    assert model.optimizer.iterations.numpy() == 31


def test_the_readme_shows_a_whole_program_that_works(tmp_path):
    program = (ROOT / "examples/first_model.cpp").read_text()
    assert f"```cpp\n{program}```" in (ROOT / "README.md").read_text()
    run(BIN / "first_model", cwd=tmp_path)
    assert keras.saving.load_model(tmp_path / "run/model.keras").optimizer.iterations.numpy() == 21
