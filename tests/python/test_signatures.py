"""Signatures name their arguments, as Keras does, and the stubs tell the truth."""

import inspect
import os
import sys

import keras
import pytest
from harness import ROOT, run

import lockstep
from lockstep import _hooks

OPTIMIZERS = lockstep.optimizers.Optimizer.__subclasses__()


def parameters(function):
    return dict(inspect.signature(function).parameters)


def test_the_stubs_match_the_native_module():
    paths = {"PYTHONPATH": str(ROOT / "build/python"), "MYPYPATH": str(ROOT / "python")}
    variables = {name: value for name, value in os.environ.items() if name != "KERAS_BACKEND"}
    run(sys.executable, ROOT / "tests/python/run_stubtest.py", env=variables | paths)


def test_nothing_public_takes_keywords_that_it_does_not_name():
    public = [getattr(lockstep, name) for name in lockstep.__all__]
    public += [*vars(lockstep.callbacks).values(), *OPTIMIZERS]
    members = [member for item in public if inspect.isclass(item) for member in vars(item).values()]
    functions = [
        item
        for item in public + members
        if inspect.isfunction(item) and item.__module__.startswith("lockstep")
    ]
    assert lockstep.fit in functions and lockstep.Model.compile in functions
    assert [item.__qualname__ for item in functions if inspect.getfullargspec(item).varkw] == []


def test_fit_has_the_arguments_of_the_calls_that_it_stands_for():
    ours = parameters(lockstep.fit)
    for function in (lockstep.Model.fit, lockstep.from_keras):
        for name, parameter in list(parameters(function).items())[1:]:
            assert (ours[name].kind, ours[name].default) == (parameter.kind, parameter.default)
    theirs = list(parameters(keras.Model.fit))[1:]
    assert list(ours)[1 : len(theirs) + 1] == theirs


def test_every_way_to_place_a_model_takes_the_whole_placement():
    for name in ("load_model", "from_keras", "tune", "set_strategy"):
        assert (
            lockstep.Placement.__annotations__.keys() <= parameters(getattr(lockstep, name)).keys()
        )


@pytest.mark.parametrize("ours", OPTIMIZERS)
def test_an_optimizer_has_the_arguments_and_defaults_of_keras(ours):
    theirs = getattr(keras.optimizers, ours.__name__)
    defaults = {name: parameter.default for name, parameter in parameters(ours).items()}
    expected = [(name, item.default) for name, item in parameters(theirs).items()]
    assert list(defaults.items())[:-1] == expected[: len(defaults) - 1]
    config = theirs(0.5, clipvalue=2.0, weight_decay=0.25).get_config()
    made = ours(**config).get_config()
    assert [made[key] for key in ("learning_rate", "clipvalue", "weight_decay")] == [0.5, 2, 0.25]
    assert ours().learning_rate == pytest.approx(defaults["learning_rate"])


def test_the_loop_and_lambda_callback_know_every_hook():
    hooks = {name for name in vars(lockstep.Callback) if name.startswith("on_")}
    ours = list(parameters(lockstep.callbacks.LambdaCallback))
    assert hooks == set(_hooks._HOOKS) == set(ours)
    assert ours[:6] == list(parameters(keras.callbacks.LambdaCallback))[:6]
