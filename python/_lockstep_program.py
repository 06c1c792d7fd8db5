"""The `lockstep` command, where pip installed it. It imports neither the package nor NumPy.

The program is a part of the native module. That halves the wheel, and keeps the libraries that it
bundles from standing in for those that the system's curl and MPI were built with.
"""

import ctypes
import os
import signal
import sys
from pathlib import Path


def main() -> int:
    # The program must find the signals as a shell leaves them, and not as Python does.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    native = ctypes.CDLL(str(Path(__file__).with_name("lockstep") / "_native.abi3.so"))
    words = (ctypes.c_char_p * (len(sys.argv) + 1))(*map(os.fsencode, sys.argv))
    return int(native.main(len(sys.argv), words))
