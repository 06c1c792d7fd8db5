"""Runs a notebook and stores its outputs in it: `run_notebook.py NOTEBOOK`."""

import os
import sys
import tempfile
from pathlib import Path

import nbclient
import nbformat

notebook = nbformat.read(sys.argv[1], 4)
# In a new folder it finds no checkpoints to resume from.
with tempfile.TemporaryDirectory() as folder:
    # The tests' TensorFlow would log to the outputs, and the notebook does not need it.
    Path(folder, "tensorflow.py").write_text("raise ImportError")
    os.environ["PYTHONPATH"] += os.pathsep + folder
    nbclient.execute(notebook, cwd=folder, record_timing=False, coalesce_streams=True)
nbformat.write(notebook, sys.argv[1])
