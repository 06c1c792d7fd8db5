"""What the cases of op_cases.py give on this process's back end.

`op_results.py GROUP FILE` writes them to a file.
"""

import itertools
import pickle
import sys

if __name__ == "__main__":
    sys.modules["tensorflow"] = None  # Keras would import it, which is slow.

import keras
import ml_dtypes
import numpy as np
import op_cases
from keras import ops, tree

IS_JAX = keras.backend.backend() == "jax"
DTYPES = "bool uint8 int8 int32 uint32 float16 bfloat16 float32".split()


def make_inputs():
    random = np.random.default_rng(5)

    def normal(*shape):
        return random.normal(size=shape).astype("float32")

    root = normal(4, 4)
    with_gradients = {
        "x": normal(3, 4),
        "p": random.uniform(0.05, 0.95, (3, 4)).astype("float32"),
        "v": normal(4),
        "t": normal(2, 3, 4),
        "m": normal(2, 4, 4),
        "spd": root @ root.T + np.eye(4, dtype="float32"),
        "wave": normal(2, 150),
    }
    others = {
        "i": random.integers(-4, 5, (3, 4), "int32"),
        "j": random.integers(1, 6, (3, 4), "int32"),
        "ids": np.array([0, 1, 3, 1], "int32"),
        "b": random.random((3, 4)) < 0.5,
        "byte": random.integers(0, 256, (3, 4), "uint8"),
        "half": random.uniform(0.1, 0.9, (3, 4)).astype(ml_dtypes.bfloat16),
        "odd": np.array([-0.0, 0, 1, -1, np.inf, -np.inf, np.nan, -2.5], "float32"),
        "holes": np.where([[0, 1, 0, 0], [1, 1, 1, 1], [0, 1, 0, 1]], np.nan, normal(3, 4)),
    }
    return with_gradients, others


WITH_GRADIENTS, OTHERS = make_inputs()
NAMES = vars(ops) | {"np": np, "inf": np.inf}


def tensors(arrays):
    return {name: ops.convert_to_tensor(array) for name, array in arrays.items()}


def value_and_gradients(call, inputs):
    """The gradients are those of a sum in which each element of the result has its own weight."""
    code = compile(call, call, "eval")
    sources = {name: inputs[name] for name in WITH_GRADIENTS if name in names_in(call)}

    def loss(given):
        total = ops.zeros(())
        for y in tree.flatten(eval(code, NAMES | inputs | given)):
            if ops.is_tensor(y) and ops.dtype(y) == "float32":
                weights = np.cos(np.arange(y.size, dtype="float32") + 1).reshape(y.shape)
                total = total + ops.sum(y * weights)
        return total

    value = [ops.convert_to_tensor(y) for y in tree.flatten(eval(code, NAMES | inputs))]
    return {"value": value, "gradients": ops.grad(loss)(sources) if sources else {}}


def names_in(call):
    return set("".join(c if c.isalnum() or c == "_" else " " for c in call).split())


def traced(function):
    if IS_JAX:
        import jax

        return jax.jit(function)
    import lockstep

    return lockstep.function(function)


def run(case, in_step):
    def function(inputs):
        return {call: value_and_gradients(call, inputs) for call in case.split("; ")}

    results = (traced(function) if in_step else function)(tensors(WITH_GRADIENTS | OTHERS))
    return tree.map_structure(np.asarray, results)


def error_of(call):
    try:
        eval(call, NAMES | tensors(WITH_GRADIENTS | OTHERS))
    except Exception as error:
        return next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins")
    return None


def dtypes_of(call):
    """Without those that are refused."""

    def function(a, c):
        return eval(call, NAMES | {"a": a, "c": c})

    found = {}
    for pair in itertools.product(DTYPES, DTYPES if "c" in names_in(call) else ["bool"]):
        try:
            if IS_JAX:
                import jax

                y = jax.eval_shape(function, *(jax.ShapeDtypeStruct((2, 2), d) for d in pair))
            else:
                y = function(*(ops.ones((2, 2), d) for d in pair))
        except (TypeError, ValueError, RuntimeError):
            continue
        found[pair] = keras.backend.standardize_dtype(y.dtype)
    return found


def results_of(group, in_step):
    if group == "refused":
        return {call: error_of(call) for case in op_cases.REFUSED for call in case.split("; ")}
    if group == "dtypes":
        return {call: dtypes_of(call) for call in op_cases.OF_EACH_DTYPE}
    results = {}
    for case in op_cases.GROUPS[group]:
        try:
            results |= run(case, in_step)
        except Exception as error:
            results[case] = f"{type(error).__name__}: {error}"
    return results


if __name__ == "__main__":
    group, path = sys.argv[1:]
    modes = (False, True) if group in op_cases.TRACEABLE else (False,)
    with open(path, "wb") as file:
        pickle.dump([results_of(group, in_step) for in_step in modes], file)
