"""Loads each LIBRARY:FUNCTION in turn, calls it for some CPU time, and unloads it."""

import _ctypes
import ctypes
import sys
import time


def call(function):
    end = time.process_time() + 0.15
    while time.process_time() < end:
        function()


for argument in sys.argv[1:]:
    path, name = argument.split(":")
    library = ctypes.CDLL(path)
    call(library[name])
    _ctypes.dlclose(library._handle)
