"""Makes and frees code objects that differ in their lines alone."""

import gc

from spinning import burn


def run(blank_lines):
    scope = {"burn": burn}
    exec(compile("def made():\n" + "\n" * blank_lines + "    burn(0.003)\n", "same", "exec"), scope)
    scope.pop("made")()


def on_line_3():
    run(1)


def on_line_5():
    run(3)


gc.disable()
for turn in range(60):
    (on_line_3 if turn % 3 else on_line_5)()
