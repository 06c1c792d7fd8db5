"""Keeps Keras from taking one object for another while it saves or loads a model.

Keras 3.16 knows shared objects by their addresses, and does not hold them. Bidirectional copies its
layers through their configs, so an initializer may get the address of one that has been freed, and
then load as that one. Whether it does depends on when the garbage collector runs.
"""

from keras.src.backend.common import global_state
from keras.src.saving import serialization_lib


def hold_serialized_objects():
    record = serialization_lib.record_object_after_serialization

    def record_and_hold(made, config):
        seen = global_state.get_global_attribute("shared_objects/id_to_config_map")
        if seen is not None:
            seen.setdefault("held", []).append(made)
        record(made, config)

    serialization_lib.record_object_after_serialization = record_and_hold
