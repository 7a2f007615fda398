"""The HTML file, the SVG file and the web page, in one headless Chromium."""

import base64
import importlib.util
import os
import shutil
import time

import pytest
from conftest import require
from harness import smolder, wait_until, web_server
from saved_profiles import kernel, native, python, save

LEFT, UP, RIGHT, DOWN, ENTER, ESCAPE, BACKSPACE = "\ue012\ue013\ue014\ue015\ue007\ue00c\ue003"
SHIFT = "\ue008"
MAIN, PARSE, RENDER = python("main"), python("parse", first_line=10), python("render", first_line=20)
LOADS = python("loads", "/usr/lib/python3.12/json/__init__.py", 299)
# From left to right: parse takes 60% and render 40%.
SAMPLES = [
    ([MAIN, PARSE, LOADS], 300),
    ([MAIN, PARSE, LOADS, native("scan"), LOADS], 200),
    ([MAIN, PARSE], 100),
    ([MAIN, RENDER, LOADS], 100),
    ([MAIN, RENDER, native("write"), kernel("vfs_write")], 300),
]
HOSTILE = '</script><img src=x onerror="window.ran=1"><!--]]>&lt'


@pytest.fixture(scope="module")
def chromium():
    installed = shutil.which("chromedriver") and importlib.util.find_spec("selenium")
    require(installed, "needs chromium, chromium-driver and python3-selenium")
    browser = importlib.import_module("browser").Browser()
    yield browser
    browser.driver.quit()


@pytest.fixture
def page(chromium):
    chromium.prefer("light")
    chromium.requests()
    yield chromium
    assert chromium.complaints() == []


@pytest.fixture
def show(page, tmp_path):
    def draw(samples=SAMPLES, kind="html", mode="cpu"):
        smolder("flame", save(tmp_path / "p.pb.gz", samples, mode), "-o", tmp_path / f"graph.{kind}")
        page.open((tmp_path / f"graph.{kind}").as_uri())

    return draw


@pytest.mark.parametrize("kind", ["html", "svg"])
def test_tooltip_zoom_and_search(page, show, kind):
    show(kind=kind)
    assert page.hover(2, 0.3) == (
        "parse own code · main.py:10 "
        "Total 6.00 s 60.0% ± 3.0% 600 samples Self 1.00 s 10.0% ± 1.9% 100 samples"
    )
    assert page.hover(3, 0.55) is None
    page.click(2, 0.8)
    assert page.hover(2, 0.01).startswith("render") and page.hover(4, 0.3).startswith("vfs_write kernel")
    assert page.colour(1, 0.5)[1] < 0.5 < page.colour(2, 0.5)[1]
    page.push("Reset zoom")
    page.press("/", "LOADS")
    assert page.text(".matched") == "Matched 60.0% ± 3.0% (6.00 s)"  # Its recursion counts once.
    assert page.colour(2, 0.3)[1] < 0.5 < page.colour(3, 0.3)[1]
    assert {url.partition("#")[0] for url in page.requests() if not url.startswith("data:")} == {
        page.driver.current_url.partition("#")[0]
    }


def test_search_is_literal_unless_between_slashes(page, show):
    show()
    answers = {
        "[a]": "No match",
        "/^(parse|write)$/": "Matched 90.0%",
        "/(/": "Not a regular",
        "json/": "Matched 60",
    }
    for query, answer in answers.items():
        page.press("/", query)
        assert page.text(".matched").startswith(answer)
        page.press(ESCAPE)


def test_callers_python_only_and_flip(page, show):
    show()
    page.push("Python only")
    assert page.hover(4, 0.1).startswith("loads") and page.hover(3, 0.9) is None
    assert "Self 3.00 s" in page.hover(2, 0.9)
    page.click(3, 0.1)
    page.push("Callers")
    assert page.hover(0, 0.5).startswith("loads standard library · json/__init__.py:299 Total 6.00 s 60.0%")
    assert page.hover(1, 0.5).startswith("parse own code · main.py:10 Total 5.00 s")
    page.push("Flip")
    assert page.hover(-2, 0.9).startswith("render own code · main.py:20 Total 1.00 s")


def test_keyboard_alone(page, show):
    show()
    steps = [(DOWN * 3, "parse"), (RIGHT, "render"), (DOWN, "write"), (LEFT, "loads"), (UP + ENTER, "render")]
    for keys, name in steps:
        page.press(keys)
        assert page.text(".status").startswith(name)
    assert page.hover(2, 0.01).startswith("render")
    page.press(BACKSPACE, "/", "loads", ENTER)
    assert "Total 5.00 s" in page.text(".status")
    page.press("n")
    assert "Total 1.00 s" in page.text(".status")
    page.press(ESCAPE, ESCAPE)
    assert page.view() == {}


def test_the_address_holds_the_view(page, show):
    show()
    page.click(2, 0.8)
    page.press("p", "f", "d")
    page.open(page.driver.current_url)
    assert page.hover(-3, 0.01).startswith("render") and page.hover(-4, 0.9) is None
    assert page.run("return getComputedStyle(document.body).backgroundColor") == "rgb(20, 22, 26)"
    page.press(ESCAPE)
    page.driver.back()
    wait_until(lambda: page.hover(-3, 0.01).startswith("render"), "the zoom to come back")


def test_dark_mode_follows_the_system(page, show):
    show()
    light = page.colour(1, 0.5)
    page.prefer("dark")
    wait_until(lambda: page.colour(1, 0.5) != light, "the dark colours")
    assert page.text(".legend") == "own code 10.0% standard library 60.0% native kernel 30.0%"


def test_memory_that_was_freed_again_is_one_click_away(page, show):
    show([([PARSE], 1 << 20), ([RENDER], 50 << 20, {"transient": "true"})], mode="memory")
    assert page.hover(1, 0.9) == "parse own code · main.py:10 Kept 1.0 MiB 100.0% Freed again 0 bytes 0.0%"
    page.push("Freed again")
    assert page.hover(1, 0.01).startswith("render")


def test_comparison_by_amount_and_by_share(page, tmp_path):
    before = save(tmp_path / "a.pb.gz", [([PARSE], 900), ([RENDER], 100)])
    smolder("diff", before, save(tmp_path / "b.pb.gz", [([RENDER], 104)]), "-o", tmp_path / "diff.html")
    page.open((tmp_path / "diff.html").as_uri())
    assert "much less" in page.hover(1, 0.1) and "Change −9.00 s ± 588 ms" in page.hover(1, 0.1)
    assert "same within error" in page.hover(1, 0.95)
    page.push("Share")
    assert "much more" in page.hover(1, 0.95) and "Change +90.0%" in page.hover(1, 0.95)
    page.push("After")
    assert page.hover(1, 0.1).startswith("render")


def test_a_large_graph_draws_only_what_can_be_seen(page, tmp_path):
    text = "".join(f"main;a{i % 47};b{i % 1009};c{i} 1\n" for i in range(100_000))
    smolder("flame", "-", "-o", tmp_path / "large.html", input=text + "main;" * 3000 + "deepest 1000\n")
    page.open((tmp_path / "large.html").as_uri())
    page.run(
        "const context = CanvasRenderingContext2D.prototype, fill = context.fillRect; window.fills = 0;"
        "context.fillRect = function (...box) { window.fills++; fill.apply(this, box); };"
    )
    page.press("d")
    assert 1000 < page.run("return window.fills") < 4000
    page.press("/", "/^c99999$/", ENTER, ENTER)
    assert page.hover(4, 0.5).startswith("c99999")
    page.press("/", "deepest", ENTER)
    assert page.hover(3001, 0.995).startswith("deepest")


@pytest.mark.parametrize("kind", ["html", "svg", "web"])
def test_hostile_names_stay_text(page, tmp_path, kind):
    source = tmp_path / "<img src=x onerror=ran=1>.py"
    source.write_text(f"def f():\n    '{HOSTILE}'\n")
    path = save(tmp_path / "<b>&.pb.gz", [([python(HOSTILE, source)], 5)])
    with web_server(path) as url:
        if kind != "web":
            smolder("flame", path, "-o", tmp_path / f"graph.{kind}")
        page.open(url if kind == "web" else (tmp_path / f"graph.{kind}").as_uri())
        assert page.hover(1, 0.5).startswith(HOSTILE)
        page.click(1, 0.5, times=2)
        assert kind != "web" or page.text("aside").count(HOSTILE) == 2
        page.press("c", "/", HOSTILE)
        page.open(page.driver.current_url)
        assert HOSTILE in page.text(".status") and page.text(".matched").startswith("Matched 100.0%")
        assert page.text("h1").endswith("<b>&.pb.gz")
        assert page.run("return [window.ran, document.querySelector('img')]") == [None, None]


def test_web_page_of_a_file_leads_to_source_and_downloads(page, tmp_path):
    source = tmp_path / "app.py"
    source.write_text("def work():\n    cheap()\n    costly()\n")
    samples = [([python("work", source, 1, 2)], 10), ([python("work", source, 1, 3)], 90)]
    with web_server(save(tmp_path / "p.pb.gz", samples)) as url:
        page.open(url)
        assert not page.find(".timeline").is_displayed()
        page.click(1, 0.5, times=2)
        page.open(page.driver.current_url)
        assert page.text(".hottest") == "900 ms 90.0% 3 costly()"
        page.driver.execute_cdp_cmd(
            "Page.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
        )
        page.choose(".download", "folded")
        saved = tmp_path / "profile.folded"
        assert (
            wait_until(lambda: saved.exists() and saved.read_text(), "the download")
            == f"work ({source}:1) 100\n"
        )
        assert all(each.startswith((url.partition("?")[0], "data:")) for each in page.requests())


def test_speedscope_reads_our_export(chromium, tmp_path):
    release = os.environ.get("SPEEDSCOPE")
    require(release, "needs SPEEDSCOPE, the folder of speedscope's npm package")
    exported = smolder("export", save(tmp_path / "p.pb.gz", SAMPLES), "--format=speedscope").stdout
    loader = tmp_path / "load.js"
    encoded = base64.b64encode(exported.encode()).decode()
    loader.write_text(f"speedscope.loadFileFromBase64('p.json', '{encoded}')")
    chromium.driver.get(f"file://{release}/dist/release/index.html#localProfilePath={loader}&view=sandwich")
    rows = "return [...document.querySelectorAll('tr')].map((r) => r.innerText.replace(/\\s+/g, ' ').trim())"
    wait_until(lambda: len(chromium.run(rows)) > 1, "speedscope's table")
    assert {"10.00s (100%) 0.00ns (<0.01%) main", "6.00s (60%) 6.00s (60%) loads"} <= set(chromium.run(rows))
    chromium.complaints()  # Those are speedscope's own.


JOB = """\
import time
def {name}():
    while time.process_time() < 0.25:
        sum(range(2000))
{name}()
"""


def test_web_page_of_the_daemon_from_a_spike_to_a_comparison(page, daemon, tmp_path):
    def run_job(name):
        """Returns its PID, and the second at which its last step of the chart ends."""
        (tmp_path / f"{name}.py").write_text(JOB.format(name=name))
        job = daemon.start("/usr/bin/python3", tmp_path / f"{name}.py")
        assert job.wait() == 0
        return job.pid, (int(time.time()) // 10 + 1) * 10

    def matched(query):
        page.run("document.activeElement.blur()")
        page.press("/", query)
        return page.text(".matched")

    since = int(time.time()) // 10 * 10
    early_pid, middle = run_job("early_job")
    wait_until(lambda: time.time() > middle + 0.2, "the chart's next step")
    _, until = run_job("late_job")
    with web_server("--socket", daemon.socket, "--since", f"@{since}") as url:
        page.open(url)
        assert matched("early_job").startswith("Matched") and matched("late_job").startswith("Matched")
        page.drag(".timeline", 0.04, 0.05)
        for _ in range(since + 10, middle, 10):
            page.press(SHIFT, RIGHT)
        assert page.view()["range"] == f"{since}-{middle}"
        assert matched("late_job") == "No match" and matched("/^early_job$/").startswith("Matched")
        page.press(ENTER, "s")
        assert page.text(".hottest").endswith("4 sum(range(2000))")

        page.push("×")
        page.push("Compare")
        page.drag(".timeline", 0.98, 0.99)
        page.open(page.driver.current_url.replace(page.view()["range"], f"{middle}-{until}"))
        assert "After 0.0%" in page.text(".matched") and "Before 0.0%" in matched("late_job")

        page.push("Clear")
        page.choose(".picker", f"pid:{early_pid}")
        assert matched("late_job") == "No match" and matched("early_job").startswith("Matched")
