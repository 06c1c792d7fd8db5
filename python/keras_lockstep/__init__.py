"""Lockstep as a back end of Keras. Keras imports `keras_lockstep.src` itself."""

from lockstep._backend import expect_keras_version

expect_keras_version()
