import re
from pathlib import Path

import nbclient
import nbformat
from harness import ROOT


def test_the_notebook_runs_on_xla(tmp_path, monkeypatch):
    assert Path("/usr/share/datasets/fashion-mnist").exists(), "the notebook would download it"
    for lacking in ("jax", "tensorflow"):
        (tmp_path / f"{lacking}.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", f"{ROOT / 'build/python'}:{tmp_path}")
    notebook = nbformat.read(ROOT / "notebooks/keras_on_tpu.ipynb", 4)
    tagged = {tag: cell for cell in notebook.cells for tag in cell.metadata.get("tags", [])}
    tagged["parameters"].source = 'DEVICE = "xla-cpu"'
    tagged["data"].source += "\ntrain, test = ([a[:1024] for a in part] for part in (train, test))"
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
    nbformat.write(notebook, tmp_path / "executed.ipynb")

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 4
    text = "".join(output.text for output in outputs if output.get("name") == "stdout")
    assert float(re.search(r"Epoch 6/6\s+.*? accuracy: ([\d.]+)", text)[1]) > 0.8
    assert float(re.search(r"Test accuracy: ([\d.]+)", text)[1]) > 0.6
    assert float(re.search(r"Loop epoch 5: loss ([\d.]+)", text)[1]) < 0.3


def test_the_notebook_ships_with_the_outputs_of_one_whole_run():
    cells = nbformat.read(ROOT / "notebooks/keras_on_tpu.ipynb", 4).cells
    code = [cell for cell in cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    outputs = [output for cell in code for output in cell.outputs]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 4
    assert {output.get("name", output.output_type) for output in outputs} == {
        "stdout",
        "display_data",
    }
    device = re.match(r"Running on (\S+)\.", outputs[0].text)[1]
    assert f"a run on `{device}`" in cells[0].source
