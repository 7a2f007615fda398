"""Compares Smolder's decoder with PyCode_Addr2Line at every offset, over modules of the standard library."""

import ctypes
import glob
import io
import os
import random
import sys
import types

decoder = ctypes.PyDLL(sys.argv[1])
paths = sorted(glob.glob(os.path.join(os.path.dirname(os.__file__), "*.py")))
random.Random(1).shuffle(paths)
version = sys.version_info[0] << 8 | sys.version_info[1]
step = 1 if version < 0x300 else 2


class LineTable(ctypes.Structure):
    _fields_ = [
        ("version", ctypes.c_uint16),
        ("first_line", ctypes.c_uint32),
        ("data", ctypes.c_char_p),
        ("bytes", ctypes.c_size_t),
    ]


def check(code):
    data = code.co_linetable if version >= 0x30A else code.co_lnotab
    table = ctypes.byref(LineTable(version, code.co_firstlineno, data, len(data)))
    offsets, reference = range(0, len(code.co_code), step), ctypes.py_object(code)
    for offset in offsets:
        expected = max(ctypes.pythonapi.PyCode_Addr2Line(reference, offset), 0)
        assert decoder.line_table_find(table, ctypes.c_int64(offset)) == expected, (code, offset)
    return len(offsets) + sum(check(inner) for inner in code.co_consts if isinstance(inner, types.CodeType))


total = 0
for path in paths[: int(sys.argv[2])]:
    with io.open(path, "rb") as source:
        total += check(compile(source.read(), path, "exec"))
print(total)
