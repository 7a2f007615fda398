"""Makes and frees code objects that differ in their lines alone."""

import gc
import sys

from spinning import burn

# So many statements come before the lines that move, and as many after.
PADDING = "    x = burn\n" * int(sys.argv[1])


def run(blank_lines):
    scope = {"burn": burn}
    call = "\n" * blank_lines + "    burn(0.003)\n" + "\n" * (4 - blank_lines)
    exec(compile("def made():\n" + PADDING + call + PADDING, "same", "exec"), scope)
    scope.pop("made")()


def on_line_3():
    run(1)


def on_line_5():
    run(3)


gc.disable()
for turn in range(60):
    (on_line_3 if turn % 3 else on_line_5)()
