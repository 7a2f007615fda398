"""Replaces hot functions, and the code of one that stays. Each carries its caller's number in its name."""

import gc

from spinning import burn

CALLER = (
    "def via_%d(function):\n    for seconds in [0] * 50 + [0.02]:\n        function(seconds)\n"
)


def define(source):
    scope = {"burn": burn}
    exec(compile(source, "same", "exec"), scope)
    return scope.pop(source[4 : source.index("(")])


def made(turn):
    return define("def made_%d(seconds):\n    burn(seconds)\n" % (turn % 3))


def idle(seconds):
    pass


gc.disable()
staying = made(0)
addresses = set()
for turn in range(40):
    gc.collect(0)  # Free-threaded builds free code only here.
    function = made(turn)
    if turn >= 20:
        staying.__code__ = function.__code__
        function = staying
    addresses.add(id(function.__code__))
    define(CALLER % (turn % 3))(function)
    function.__code__ = idle.__code__
print(len(addresses))
