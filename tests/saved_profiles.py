"""Writes pprof files with known contents, independently of Smolder's own writer."""

import collections
import functools
import gzip

PERIOD_NS = 10_000_000
Frame = collections.namedtuple("Frame", "mapping name file first_line line", defaults=("", 0, 0))


def python(name, file="/app/main.py", first_line=1, line=None):
    return Frame("[python]", name, str(file), first_line, line or first_line + 1)


def native(name, library="libc.so.6"):
    return Frame(library, name)


def interpreter(name):
    return Frame("[interpreter]/python3.12", name)


def kernel(name):
    return Frame("[kernel]", name)


def marker(name):
    return Frame("[marker]", name)


@functools.cache
def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def message(*values):
    """Fields numbered from 1."""
    return b"".join(field(number, value) for number, value in enumerate(values, 1))


def encode(samples, types):
    """Each sample is (frames from the root, a value for each type, labels)."""
    strings, mappings, functions, locations = {"": 0}, {}, {}, {}

    def text(string):
        return strings.setdefault(string, len(strings))

    def number(table, key):
        return table.setdefault(key, len(table) + 1)

    parts = [field(1, message(text(name), text(unit))) for name, unit in types]
    for frames, values, labels in samples:
        ids = b"".join(varint(number(locations, frame)) for frame in reversed(frames))
        body = message(ids, b"".join(map(varint, values)))
        for key, value in labels.items():
            label = (0, value) if isinstance(value, int) else (text(value),)
            body += field(3, message(text(key), *label))
        parts.append(field(2, body))
    for frame, location in locations.items():
        line = message(number(functions, frame._replace(line=0)), frame.line)
        parts.append(field(4, message(location, number(mappings, frame.mapping), 0, line)))
    for frame, function in functions.items():
        parts.append(field(5, message(function, text(frame.name), 0, text(frame.file), frame.first_line)))
    parts += [field(3, message(mapping, 0, 0, 0, text(name), 0, 1)) for name, mapping in mappings.items()]
    return b"".join(parts + [field(6, string.encode()) for string in strings])


def save(path, samples, mode="cpu"):
    """Each sample is (frames, a count or for memory its bytes), and may end in its labels."""
    unit, scale = ("bytes", 1) if mode == "memory" else ("nanoseconds", PERIOD_NS)
    rows = [(frames, (count, count * scale), dict(*labels)) for frames, count, *labels in samples]
    path.write_bytes(gzip.compress(encode(rows, [("samples", "count"), (mode, unit)]), 1))
    return path
