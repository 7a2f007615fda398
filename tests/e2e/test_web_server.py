"""The server behind `smolder web`: who gets in, and its limits."""

import contextlib
import gzip
import http.client
import json
import select
import socket
import urllib.parse

import pytest
from harness import smolder, wait_until, web_server
from saved_profiles import python, save

PATHS = ["/", "/api/processes", "/api/timeline", "/api/graph", "/api/lines", "/api/download", "/other"]
MAX_CONNECTIONS = 64


class Site:
    def __init__(self, url):
        parts = urllib.parse.urlsplit(url)
        self.address = parts.hostname, parts.port
        self.token = parts.query.removeprefix("token=")

    def get(self, path, method="GET", headers=None, **parameters):
        query = urllib.parse.urlencode({"token": self.token, **parameters})
        with contextlib.closing(http.client.HTTPConnection(*self.address, timeout=60)) as connection:
            connection.request(method, f"{path}?{query}", headers=headers or {})
            reply = connection.getresponse()
            reply.body = reply.read()
            return reply

    def answers(self):
        with contextlib.suppress(ConnectionError):
            return self.get("/").status == 200


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    return save(tmp_path_factory.mktemp("web") / "p.pb.gz", [([python("main"), python("work")], 7)])


@pytest.fixture
def site(profile):
    with web_server(profile) as url:
        yield Site(url)


def test_it_listens_on_loopback_with_a_new_token_each_time(site, profile):
    assert site.address[0] == "127.0.0.1" and len(bytes.fromhex(site.token)) == 16
    with web_server(profile) as other:
        assert Site(other).token != site.token


def test_nothing_is_served_without_the_token(site):
    for path in PATHS:
        for wrong in ("", site.token[:-1], site.token + "0", "0" * 32):
            reply = site.get(path, token=wrong)
            assert reply.status == 401 and b"work" not in reply.body
    assert site.get("/api/graph", token="", headers={"Authorization": f"Bearer {site.token}"}).status == 200


def test_a_foreign_host_name_is_refused_even_with_the_token(site):
    hosts = {"localhost:9": 200, "[::1]:9": 200, "site.example": 403, "127.0.0.1.example:9": 403, "[": 403}
    assert {host: site.get("/", headers={"Host": host}).status for host in hosts} == hosts


def test_replies_keep_the_token_and_the_data_to_themselves(site):
    for path in ("/", "/api/graph", "/other"):
        headers = site.get(path).headers
        assert headers["Referrer-Policy"] == "no-referrer" and headers["Cache-Control"] == "no-store"
        assert headers["X-Content-Type-Options"] == "nosniff" and headers["X-Frame-Options"] == "DENY"
        assert "Access-Control-Allow-Origin" not in headers


def test_bad_requests_get_a_reason(site):
    assert site.get("/", method="POST").status == 405
    assert site.get("/../README.md").status == 404
    reply = site.get("/api/download", format="<b>\n")
    assert reply.status == 400 and reply.headers["Content-Type"].startswith("text/plain")
    assert b"<b>\\x0a" in reply.body


def test_only_files_that_the_profile_names_are_read(site, tmp_path):
    (tmp_path / "other.py").write_text("secret = 1\n")
    reply = site.get("/api/lines", function="work", file=tmp_path / "other.py")
    assert reply.status == 404 and b"secret" not in reply.body
    assert json.loads(site.get("/api/lines", function="work", file="/app/main.py").body)["functions"]


def test_downloads_equal_the_files_of_the_commands(site, profile):
    for kind in ("folded", "speedscope", "svg", "html"):
        assert (
            site.get("/api/download", format=kind).body.decode()
            == smolder("export", profile, "-f", kind).stdout
        )
    assert b"work" in gzip.decompress(site.get("/api/download", format="pprof").body)


def test_an_oversized_request_is_refused(site):
    with contextlib.suppress(ConnectionError):
        assert site.get("/", headers={"Padding": "x" * 40_000}).status == 431
    assert site.answers()


def test_clients_that_trickle_lose_their_places(site):
    with contextlib.ExitStack() as stack:
        slow = [stack.enter_context(socket.create_connection(site.address)) for _ in range(MAX_CONNECTIONS)]
        assert not site.answers()

        def all_cut():
            for client in select.select(slow, [], [], 0.5)[0]:
                slow.remove(client)
            for client in slow:
                with contextlib.suppress(ConnectionError):
                    client.send(b"G")
            return not slow

        wait_until(all_cut, "the server to cut them off", timeout=60)
        wait_until(site.answers, "a free place")


def test_bad_addresses_are_explained(site, profile):
    result = smolder("web", profile, "--listen", "localhost", check=False)
    assert result.returncode == 2 and "HOST:PORT" in result.stderr
    result = smolder("web", profile, "--listen", site.address[1], check=False)
    assert result.returncode == 1 and "in use" in result.stderr


def test_a_missing_daemon_is_reported_at_once(tmp_path):
    result = smolder("web", "--socket", tmp_path / "none", check=False)
    assert result.returncode == 1 and not result.stdout
