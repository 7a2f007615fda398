"""Makes and frees code objects. Each carries the number of its caller in its name and in its file's."""

import gc

from spinning import burn


def via_0(function, seconds):
    function(seconds)


def via_1(function, seconds):
    function(seconds)


def via_2(function, seconds):
    function(seconds)


def run_once(turn, seconds):
    # Half of the turns change the name alone, and the others the file alone.
    name, path = ("made_%d" % (turn % 3), "same") if turn < 60 else ("made_x", "file_%d" % (turn % 3))
    gc.collect(0)  # Free-threaded builds free code only here.
    scope = {"burn": burn}
    exec(compile("def %s(seconds):\n    burn(seconds)\n" % name, path, "exec"), scope)
    function = scope.pop(name)
    [via_0, via_1, via_2][turn % 3](function, seconds)
    return id(function.__code__)


gc.disable()
addresses = [run_once(turn, 0.15 if turn == 30 else 0.003) for turn in range(120)]
print(len(set(addresses)))
