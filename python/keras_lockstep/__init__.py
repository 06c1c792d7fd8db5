"""Lockstep as a back end of Keras. Keras imports `keras_lockstep.src` itself."""
