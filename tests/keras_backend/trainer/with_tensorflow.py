"""This imports TensorFlow, and so has a process to itself."""

import lockstep

lockstep.use_as_keras_backend()

import keras  # noqa: E402
import tensorflow as tf  # noqa: E402
from small_models import X, Y, batches, by_hand, expect_trained_on, fit, line  # noqa: E402


def test_tf_data_and_tensorboard(tmp_path):
    model, data = line(), tf.data.Dataset.from_tensor_slices((X, Y)).batch(8)
    board = keras.callbacks.TensorBoard(str(tmp_path), histogram_freq=1, write_images=True)
    fit(model, data, epochs=2, validation_data=data, callbacks=[board])
    expect_trained_on(model, batches() * 2)
    (events,) = (tmp_path / "train").iterdir()
    values = [v for e in tf.compat.v1.train.summary_iterator(str(events)) for v in e.summary.value]
    first = next(value for value in values if value.tag == "epoch_loss")
    assert abs(tf.make_ndarray(first.tensor) - by_hand(batches())[1]) < 1e-5
    assert any("histogram" in value.tag for value in values)
