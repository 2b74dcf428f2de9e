"""The review server's access checks and its handling of invalid requests."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import pytest
from drawn_photos import draw_photo, find_stems, get_face
from PIL import Image

from subspan.library.server import create_app

ORIGIN = "http://127.0.0.1:8123"


@pytest.fixture
def send(library):
    client = create_app(library.path, "token", 3).test_client()

    def send_request(path, body=None, **headers):
        method, origin = ("GET", {}) if body is None else ("POST", {"Origin": ORIGIN})
        headers = {key: value for key, value in (origin | headers).items() if value}
        return client.open(path, ORIGIN, method=method, json=body, headers=headers, buffered=True)

    return send_request


def test_every_url_requires_the_token(send):
    for path in ("", "overview", "face/1/tile.jpg", "face/1/large.jpg", "static/app.js"):
        assert send(f"/token/{path}").status_code == 200
        assert {send(f"{prefix}/{path}").status_code for prefix in ("", "/toke", "/é")} == {403}


def test_other_hosts_and_origins_are_rejected(send, library):
    assert send("/token/overview", Host="localhost:8123").status_code == 200
    assert send("/token/overview", Host="other.invalid:8123").status_code == 403
    assert send("/token/overview", Origin="http://other.invalid").status_code == 403
    for origin in (None, "null", "http://127.0.0.1:9", "http://other.invalid"):
        assert send("/token/decisions/ignore", {"faces": [1]}, Origin=origin).status_code == 403
    assert "ignored" not in {face.status for face in library.list_faces()}


def test_only_indexed_content_is_served(send, library):
    url = f"/token/face/{get_face(library, 'a').id}/large.jpg"
    assert Image.open(io.BytesIO(send(url).data)).size == (240, 160)
    draw_photo([5]).save("album/a.png")
    for path in (url, "/token/face/999/large.jpg", "/token/static/../schema.sql", "/token/album"):
        assert send(path).status_code == 404


def test_invalid_requests_get_a_message_and_change_nothing(send, library):
    before = library.list_faces()
    bodies = [[], {}, {"faces": "1"}, {"faces": [1]}, {"faces": [1], "name": 5}]
    bodies += [{"faces": [10**30], "name": "Ann"}, {"groups": [10**30], "name": "Ann"}]
    responses = [send("/token/decisions/name", body) for body in bodies]
    responses += [
        send("/token/faces/unknown"),
        send(f"/token/face/{10**30}"),
        send("/token/undo/1", {}),
    ]
    assert all(400 <= r.status_code < 500 and r.json["error"] for r in responses)
    assert library.list_faces() == before


def test_undo_does_not_revert_the_decision_of_another_program(send, library):
    send("/token/decisions/name", {"faces": [get_face(library, "i").id], "name": "Di"})
    action = send("/token/overview").json["last_action"]
    library.name_face("album/a.png", "Ann")
    assert "Another program" in send(f"/token/undo/{action['id']}", {}).json["error"]
    assert len(library.list_people()) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_review_command_listens_on_loopback_and_shares_library_with_commands(library, cli):
    script = "import webbrowser, subspan.cli; webbrowser.open = print; subspan.cli.main()"
    command = [sys.executable, "-u", "-c", script, "library", "review"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, redirect = (server.stdout.readline().strip() for _ in range(2))
            origin, token = re.fullmatch(r"(http://127.0.0.1:\d+)/([\w-]{43})/", url).groups()
            assert (token in redirect, url in Path.from_uri(redirect).read_text()) == (False, True)
            assert Path.from_uri(redirect).stat().st_mode & 0o777 == 0o600
            assert {c.laddr.ip for c in psutil.Process(server.pid).net_connections()} == {
                "127.0.0.1"
            }
            headers = {"Origin": origin, "Content-Type": "application/json"}
            body = json.dumps({"groups": [get_face(library, "a").group], "name": "Ann"}).encode()
            build_opener(ProxyHandler({})).open(
                Request(f"{url}decisions/name", body, headers)
            ).close()
            assert cli("library", "name", "album/h.png", "--name", "Cy")[0] == 0
        finally:
            server.terminate()
    assert (find_stems(library, "Ann", "Cy"), Path.from_uri(redirect).exists()) == ("e", False)
