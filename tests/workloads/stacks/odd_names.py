"""Spins in code whose names and paths are in many scripts, or are not text at all."""

from spinning import burn

NAMES = [
    ("café", "/données/é.py"),
    ("函数", "/路径/文件.py"),
    ("𐐀eseret", "/🔥.py"),
    ("a;b\nc", "/semi;colon\n.py"),
    ("<b>&amp;", "/\x1b[31mred\udcff.py"),
]


class Text(str):
    pass


def template():
    burn(0.03)


def spin_as(name, path):
    code = template.__code__.replace(co_name=name, co_qualname=name, co_filename=path)
    type(template)(code, globals())()


for name, path in NAMES:
    spin_as(name, path)
spin_as(Text("subclass"), Text("/subclass.py"))
# Its line table is too large for the kernel side to copy.
exec(compile("x = [1, 2][0] + 3\n" * 5000 + "burn(0.3)\n", "/large.py", "exec"))
