import atexit
import os
import socket
import threading

os.environ["KERAS_BACKEND"] = "jax"
# JAX would look for accelerators, and take longer to optimize a small model than to run it.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"

import cloud
import keras
import pytest
from keras.src.utils import module_utils
from shared_objects import hold_serialized_objects

# TensorFlow is installed for tf-keras alone. Keras would import it in every worker, which is slow.
module_utils.tensorflow._available = False
hold_serialized_objects()

# It holds a port and never listens, so every connection to that port is refused.
closed_socket = socket.socket()
closed_socket.bind((cloud.LOOPBACK, 0))
atexit.register(closed_socket.close)


@pytest.fixture(autouse=True)
def fresh_keras():
    keras.backend.clear_session(free_memory=False)
    keras.utils.set_random_seed(0)


@pytest.fixture(autouse=True)
def own_working_folder(monkeypatch, tmp_path):
    """`lockstep train` without an output saves there."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def no_real_cloud(monkeypatch, tmp_path_factory):
    """Whatever this machine is and has, gs:// finds no credentials and leads to loopback."""
    for name in ("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_QUOTA_PROJECT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path_factory.getbasetemp() / "no_gcloud"))
    for name in ("STORAGE_EMULATOR_HOST", "GCE_METADATA_HOST"):
        monkeypatch.setenv(name, f"{cloud.LOOPBACK}:{closed_socket.getsockname()[1]}")


@pytest.fixture
def bucket(monkeypatch, no_real_cloud):
    """An empty gs://bucket for the programs that the test runs."""
    made = cloud.Bucket()
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://{made.host}")
    with made.server:
        yield made


@pytest.fixture
def gateway(monkeypatch, bucket):
    """Stands between the programs and `bucket`."""
    with cloud.Gateway(bucket) as made:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", made.host)
        threading.Thread(target=made.serve_forever, args=[0.01]).start()
        yield made
        made.closing.set()
        made.shutdown()
