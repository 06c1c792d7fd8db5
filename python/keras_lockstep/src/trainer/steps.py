"""The steps of a model that does not write its own."""

import warnings
from typing import Any

from keras.src import tree
from keras.src.optimizers.loss_scale_optimizer import LossScaleOptimizer
from keras.src.trainers.data_adapters.data_adapter_utils import unpack_x_y_sample_weight
from keras.src.trainers.trainer import BaseTrainer

from keras_lockstep.src.ops.gradients import gradients
from lockstep import _native, _ops


def _call(model: Any, x: Any, training: bool) -> Any:
    return model(x, training=training) if model._call_has_training_arg else model(x)


def _tracked_loss(model: Any, x: Any, y: Any, y_pred: Any, weights: Any, training: bool) -> Any:
    loss = model._compute_loss(x=x, y=y, y_pred=y_pred, sample_weight=weights, training=training)
    rows = next(leaf for leaf in tree.flatten(x) if leaf is not None).shape[0]
    model._loss_tracker.update_state(loss, sample_weight=rows)
    return loss


def _minimize(optimizer: Any, loss: Any, weights: list[Any]) -> None:
    if not optimizer.built:
        with _ops.outside_step():
            optimizer.build(weights)
    found = gradients(optimizer.scale_loss(loss), weights)
    # Loss scaling expects infinite gradients, and passes over their steps itself.
    if not isinstance(optimizer, LossScaleOptimizer):
        for weight, gradient in zip(weights, found, strict=True):
            if gradient is not None:
                _native.check_gradient(weight.engine, gradient, bool(optimizer.clipvalue))
    optimizer.apply_gradients(zip(found, weights, strict=True))


class Steps(BaseTrainer):  # type: ignore[misc]
    def train_step(self, data: Any) -> Any:
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        y_pred = _call(self, x, True)
        loss = _tracked_loss(self, x, y, y_pred, sample_weight, True)
        if weights := self.trainable_weights:
            _minimize(self.optimizer, loss, weights)
        else:
            warnings.warn("The model does not have any trainable weights.", stacklevel=1)
        return self.compute_metrics(x, y, y_pred, sample_weight=sample_weight)

    def test_step(self, data: Any) -> Any:
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        y_pred = _call(self, x, False)
        _tracked_loss(self, x, y, y_pred, sample_weight, False)
        return self.compute_metrics(x, y, y_pred, sample_weight=sample_weight)

    def predict_step(self, data: Any) -> Any:
        return _call(self, unpack_x_y_sample_weight(data)[0], False)
