"""A real application: Django under gunicorn, with a flame graph for each worker."""

import http.client
import importlib.util
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

from conftest import require
from harness import ROOT, wait_until

SITE = ROOT / "tests/bench/workloads"
REQUEST_PATH = [
    "Arbiter.run",
    "Arbiter.spawn_worker",
    "SyncWorker.handle_request",
    "WSGIHandler.__call__",
    "BaseHandler._get_response",
    "do_work",
    "Template.render",
    "ForNode.render",
]


def test_each_worker_has_its_own_flame_graph(daemon):
    require(all(map(importlib.util.find_spec, ["django", "gunicorn"])), "needs Django and gunicorn")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        flags = [f"--bind=fd://{listener.fileno()}", "--workers=2", f"--chdir={SITE}", "--timeout=0"]
        master = daemon.start(sys.executable, "-Bm", "gunicorn", *flags, "shop", pass_fds=[listener.fileno()])

    def fetch(_):
        connection = http.client.HTTPConnection(*address, timeout=60)
        connection.request("GET", "/")
        assert b"Product" in connection.getresponse().read()

    def in_view(pid):
        stacks = daemon.stacks(pid, "--frames=python")
        return {stack: count for stack, count in stacks.items() if "do_work (" in ";".join(stack)}

    def busy_workers():
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fetch, range(20)))
        workers = [row["pid"] for row in daemon.json("ps")["processes"] if row["parent"] == master.pid]
        return len(workers) == 2 and all(sum(in_view(pid).values()) >= 100 for pid in workers) and workers

    for pid in wait_until(busy_workers, "both workers to serve", timeout=120):
        paths = {
            tuple(dict.fromkeys(name for frame in stack if (name := frame.split()[0]) in REQUEST_PATH))
            for stack in in_view(pid)
        }
        assert tuple(REQUEST_PATH) in paths
        assert all(list(path) == REQUEST_PATH[: len(path)] for path in paths)
        picture = ElementTree.fromstring(daemon.smolder("flame", pid).stdout)
        boxes = "\n".join(title.text for title in picture.iterfind(".//{*}title"))
        assert "do_work (shop.py:" in boxes and "ForNode.render (django/template/defaulttags.py:" in boxes
    assert not in_view(master.pid)
