"""The guide quotes the examples, and they do what it says."""

import os
import re
import textwrap

import keras
from harness import BIN, ONLY_LOOPBACK, ROOT, normal, run, save_data

GUIDE = (ROOT / "docs/guide.md").read_text()


def test_every_code_block_stands_in_an_example():
    examples = [path.read_text() for path in (ROOT / "examples").iterdir() if path.is_file()]
    blocks = re.findall(r"^```\w*\n(.*?)^```$", GUIDE, re.M | re.S)
    assert len(blocks) == GUIDE.count("```") / 2 > 10
    for block in blocks:
        indented = ["\n" + textwrap.indent(block, " " * depth) for depth in (0, 2, 4)]
        assert any(text in example for text in indented for example in examples), block


def test_the_first_section(tmp_path):
    printed = run(BIN / "guide", "cpu", tmp_path).stdout
    assert set(re.findall(r"Tracing for (\((?:16|4), .*)", printed)) == {"(16, 6)", "(4, 6)"}
    assert printed.count("Tracing for (16, 6)") == 1
    assert "Mean loss: 3\n" in printed
    assert "Scaled rate: 0.004\n" in printed
    assert float(re.search(r"Accuracy: (\S+)", printed)[1]) > 0.9
    assert "Recommended: batch size" in printed
    assert keras.saving.load_model(tmp_path / "best.keras").input_shape == (None, 5, 3)


def test_the_commands(tmp_path):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    model.save(tmp_path / "model.keras")
    x = normal(256, 3)
    save_data(tmp_path / "train.npz", x=x, y=x[:, :1])
    path = {"PATH": f"{BIN}:{os.environ['PATH']}"}
    # It loads libtpu, if that is installed, which must find no network to ask.
    run(*ONLY_LOOPBACK, ROOT / "examples/guide.sh", cwd=tmp_path, env=os.environ | path)
    assert keras.saving.load_model(tmp_path / "run/model.keras").optimizer.iterations.numpy() == 12


def test_the_custom_loop_resumes(tmp_path):
    whole = run(BIN / "custom_loop", "cpu", 1, tmp_path).stdout.splitlines()
    for checkpoint in sorted((tmp_path / "checkpoints").glob("*.ckpt"))[-2:]:
        checkpoint.unlink()
    assert run(BIN / "custom_loop", "cpu", 1, tmp_path).stdout.splitlines() == whole[3:]
    assert run(BIN / "custom_loop", "cpu", 1, tmp_path).stdout.splitlines() == whole[5:]
