"""Runs mypy's stubtest on the package.

It cannot read nanobind's functions. So it is shown the native modules as plain Python, with the
parameters that nanobind reports.
"""

import inspect
import re
import sys
import types

from mypy import stubtest

import lockstep
from lockstep import _native, _ops

lockstep.use_as_keras_backend()
import keras  # noqa: E402, F401 (The back end adds methods to Tensor.)


def plain_function(native):
    if len(native.__nb_signature__) > 1:
        return lambda *args, **kwargs: None
    text = re.fullmatch(r"def \w+\((.*)\) -> .*", native.__nb_signature__[0][0])[1]
    while text != (shorter := re.sub(r"\[[^][]*\]|<[^<>]*>", "", text)):
        text = shorter
    # Arguments by position have only numbers. To stubtest, one letter matches any name.
    text = re.sub(r"\barg(\d*)\b", lambda found: chr(ord("a") + int(found[1] or 0)), text)
    names = [part.split(":")[0] + ("=..." if "=" in part else "") for part in text.split(", ")]
    return eval(f"lambda {', '.join(names)}: None")


def plain(value, classes):
    if hasattr(value, "__nb_signature__"):
        return plain_function(value)
    if not type(value).__name__.startswith("nb_type"):
        return value
    if value not in classes:
        members = {
            name: staticmethod(plain(member, classes))
            if type(member).__name__ == "nb_func"
            else plain(member, classes)
            for name, member in vars(value).items()
            # Those are of the C type, such as an __init__ that only raises.
            if not isinstance(member, types.WrapperDescriptorType | types.BuiltinFunctionType)
            and not inspect.isgetsetdescriptor(member)
        }
        bases = tuple(plain(base, classes) for base in value.__bases__)
        classes[value] = type(value.__name__, bases, members)
    return classes[value]


known = {}
for module in (_native, _ops):
    mirror = sys.modules[module.__name__] = types.ModuleType(module.__name__)
    for key, member in vars(module).items():
        setattr(mirror, key, plain(member, known))
        if hasattr(member, "__nb_signature__"):
            getattr(mirror, key).__module__ = module.__name__
options = ["lockstep._native", "lockstep._ops", "--concise", *sys.argv[1:]]
sys.exit(stubtest.test_stubs(stubtest.parse_options(options)))
