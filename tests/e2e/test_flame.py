"""The flame graph files, read without a browser."""

import itertools
import json
import math
import os
import pty
import random
import shutil
import subprocess
import xml.etree.ElementTree as ElementTree

import pytest
from conftest import require
from harness import smolder
from saved_profiles import kernel, native, python, save

SVG = "{http://www.w3.org/2000/svg}"


def draw(*arguments, **options):
    return ElementTree.fromstring(smolder(*arguments, **options).stdout)


def boxes(svg):
    """The attributes of each frame's rectangle, by its tooltip."""
    groups = (group for group in svg.iter(f"{SVG}g") if group.find(f"{SVG}title") is not None)
    return {group.find(f"{SVG}title").text: group.find(f"{SVG}rect").attrib for group in groups}


def texts(svg):
    return [part for text in svg.iter(f"{SVG}text") for part in text.itertext()]


def data_of(svg):
    return json.loads(svg.find(f"{SVG}metadata[@id='graph-data']").text)


def stacks_of(data):
    """Each stack that has a weight of its own, as names from the root."""
    paths = [()]
    for node, (distance, frame) in enumerate(zip(data["parentDistances"], data["nodeFrames"], strict=True)):
        if node:
            paths.append((*paths[node - distance], data["frames"][frame][0]))
    assert len(set(paths)) == len(paths)
    return {path: weight for path, weight in zip(paths, data["series"][0]["weights"], strict=True) if weight}


def test_frames_are_as_wide_as_their_shares_and_sorted_by_name():
    found = boxes(draw("flame", "-", input="main;zebra 1\nmain;ant;leaf 2\nmain 1\n"))
    places = {title: [int(box[key]) for key in ("x", "width", "y")] for title, box in found.items()}
    assert places == {
        "100.0%: all": [16, 1168, 64],
        "100.0%: main": [16, 1168, 84],
        "50.0%: ant": [16, 584, 104],
        "25.0%: zebra": [601, 291, 104],
        "50.0%: leaf": [16, 584, 124],
    }


def test_lines_of_one_function_are_one_frame_unless_asked_for():
    text = "main (a.py:7);f (a.py:2) 1\nmain (a.py:9);f (a.py:2) 1\n"
    assert set(boxes(draw("flame", "-", input=text))) == {
        "100.0%: all",
        "100.0%: main (a.py:7)",
        "100.0%: f (a.py:2)",
    }
    assert "50.0%: main (a.py:9)" in boxes(draw("flame", "-", "--by", "line", input=text))


def test_root_at_the_bottom():
    found = boxes(draw("flame", "-", "--root-at-bottom", input="main;leaf 1\n"))
    assert int(found["100.0%: all"]["y"]) > int(found["100.0%: main"]["y"]) > int(found["100.0%: leaf"]["y"])


def test_each_origin_has_a_colour_and_a_place_in_the_legend(tmp_path):
    stack = [
        python("own"),
        python("get", "/venv/lib/python3.12/site-packages/requests/api.py"),
        python("loads", "/usr/lib/python3.12/json/__init__.py"),
        native("write"),
        kernel("vfs_write"),
    ]
    svg = draw("flame", save(tmp_path / "p.pb.gz", [(stack, 150)]))
    assert len({box["fill"] for box in boxes(svg).values()}) == 6
    assert {"own code", "library", "standard library", "native", "kernel"} <= set(texts(svg))
    assert "1.50 s of CPU time in 150 samples" in texts(svg)


# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
VISIONS = {
    "typical": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "protanopia": ((0.152, 1.053, -0.205), (0.115, 0.786, 0.099), (-0.004, -0.048, 1.052)),
    "deuteranopia": ((0.367, 0.861, -0.228), (0.280, 0.673, 0.047), (-0.012, 0.043, 0.969)),
    "tritanopia": ((1.256, -0.077, -0.179), (-0.078, 0.931, 0.148), (0.005, 0.691, 0.304)),
}
RELATIVE_XYZ = ((0.434, 0.376, 0.190), (0.213, 0.715, 0.072), (0.018, 0.109, 0.873))


def cielab(colour, vision):
    def times(matrix, vector):
        return [min(max(sum(a * b for a, b in zip(row, vector, strict=True)), 0), 1) for row in matrix]

    linear = [((byte / 255 + 0.055) / 1.055) ** 2.4 for byte in bytes.fromhex(colour[1:])]
    x, y, z = (part ** (1 / 3) for part in times(RELATIVE_XYZ, times(VISIONS[vision], linear)))
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize("vision", VISIONS)
def test_colours_stay_apart_for_colour_blind_readers(vision, theme):
    data = data_of(draw("flame", "-", input="main 1\n"))
    origins, changes = data["paints"][:5], data["changePaints"]
    pairs = [*itertools.combinations(origins, 2), *itertools.product(changes[:3], changes[4:])]
    for one, other in pairs:
        assert math.dist(cielab(one[theme], vision), cielab(other[theme], vision)) > 18, (one, other)
    for paint in data["paints"] + changes:
        assert cielab(paint[theme], vision)[0] > 54, "too dark for black text"


def test_memory_graph_draws_what_was_kept(tmp_path):
    samples = [([python("leak")], 200 << 20), ([python("churn")], 900 << 20, {"transient": "true"})]
    path = save(tmp_path / "p.pb.gz", samples, "memory")
    svg = draw("flame", path)
    assert set(boxes(svg)) == {"200.0 MiB: all", "200.0 MiB: leak (main.py:1)"}
    assert "200.0 MiB kept · 900.0 MiB freed again" in texts(svg)
    assert "900.0 MiB: churn (main.py:1)" in boxes(draw("flame", path, "--memory", "transient"))


def test_wall_graph_colours_each_way_of_waiting(tmp_path):
    states = ["waiting for the GIL", "waiting for a CPU", "blocked", "running"]
    samples = [([python("work")], 25, {"state": state}) for state in states]
    svg = draw("flame", save(tmp_path / "p.pb.gz", samples, "wall"))
    assert len({boxes(svg)[f"25.0%: [{state}]"]["fill"] for state in states}) == 4
    assert set(states) <= set(texts(svg))


def test_comparison_shows_what_came_went_and_stayed(tmp_path):
    before = save(tmp_path / "a.pb.gz", [([python("gone")], 300), ([python("moved", first_line=5)], 100)])
    after = save(tmp_path / "b.pb.gz", [([python("new")], 50), ([python("moved", first_line=9)], 110)])
    svg = draw("diff", before, after, "-o", "-")
    names = {paint["light"]: paint["name"] for paint in data_of(svg)["changePaints"]}
    assert {title: names[box["fill"]] for title, box in boxes(svg).items()} == {
        "−2.40 s: all": "much less",
        "−3.00 s: gone (main.py:1)": "much less",
        "+100 ms: moved (main.py:9)": "same within error",
        "+500 ms: new (main.py:1)": "much more",
    }


@pytest.mark.parametrize("count", [300, 6000])
def test_every_sample_is_in_the_graph_even_when_frames_are_merged(count):
    numbers = random.Random(count)
    stacks = {}
    for _ in range(count):
        stack = tuple(f"f{numbers.randrange(6)}" for _ in range(numbers.randint(1, 14)))
        stacks[stack] = int(numbers.paretovariate(1))
    text = "".join(f"{';'.join(stack)} {samples}\n" for stack, samples in sorted(stacks.items()))
    shown = stacks_of(data_of(draw("flame", "-", input=text)))
    kept = {path[:depth] for path in shown for depth in range(len(path) + 1)}
    expected = {}
    for stack, samples in stacks.items():
        if stack not in kept:
            stack = (
                *max((stack[:n] for n in range(len(stack)) if stack[:n] in kept), key=len),
                "[narrower frames]",
            )
        expected[stack] = expected.get(stack, 0) + samples
    assert shown == expected
    assert (shown == stacks) == (count == 300)
    assert sum(path[-1:] != ("[narrower frames]",) for path in kept) <= 10_000


def test_a_stack_deeper_than_the_limit_of_nodes_is_whole():
    assert stacks_of(data_of(draw("flame", "-", input=";".join(["f"] * 2000) + " 1\n"))) == {("f",) * 2000: 1}


def test_hostile_names_stay_text():
    names = ["<script>x()</script>", "]]>", "a&amp", '"q\\', "%s%n", "名前🔥"]
    svg = draw("flame", "-", input="".join(f"{name} 1\n" for name in names))
    assert set(stacks_of(data_of(svg))) == {(name,) for name in names}
    assert {f"16.7%: {name}" for name in names} < set(boxes(svg))
    assert len(list(svg.iter(f"{SVG}script"))) == 1


def test_files_do_not_tell_where_the_program_is_installed(tmp_path):
    path = save(tmp_path / "p.pb.gz", [([python("work", "/home/private/app.py")], 1)])
    for kind in ("svg", "html"):
        assert "private" not in smolder("flame", path, "--format", kind).stdout


def test_the_picture_needs_no_script(tmp_path):
    require(shutil.which("rsvg-convert"), "needs rsvg-convert")
    svg = smolder("flame", "-", input="main;leaf 1\n").stdout
    result = subprocess.run(["rsvg-convert"], input=svg.encode(), capture_output=True, check=True)
    assert result.stdout.startswith(b"\x89PNG") and not result.stderr


def test_a_terminal_gets_a_file_instead_of_markup(tmp_path):
    ours, theirs = pty.openpty()
    options = {"capture_output": False, "stdout": theirs, "stderr": subprocess.PIPE, "cwd": tmp_path}
    result = smolder("flame", "-", input="main 1\n", **options)
    os.close(ours)
    os.close(theirs)
    assert "flame.html" in result.stderr
    assert (tmp_path / "flame.html").read_text().startswith("<!DOCTYPE html>")


def test_other_formats_are_refused(tmp_path):
    result = smolder("flame", "-", "-o", tmp_path / "graph.png", input="main 1\n", check=False)
    assert result.returncode == 2 and ".html or .svg" in result.stderr
    assert not list(tmp_path.iterdir())
