import os
import subprocess

import pytest
from fastapi.testclient import TestClient
from server.running import COMMAND, refusal

from thawrec.server.app import create_app
from thawrec.server.operations import OPERATIONS

JSON = {"Content-Type": "application/json"}
PRIVATE = [
    *((operation.method, operation.path) for operation in OPERATIONS),
    ("GET", "/metrics"),
    ("GET", "/openapi.json"),
]


@pytest.fixture(scope="module")
def locked(saved):
    with TestClient(create_app(saved, token="open-sesame"), "http://recommender.example") as client:
        yield client


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:9", "[::1]:8000"])
def test_loopback_names_are_served(reader, host):
    assert reader.post("/v1/recommend", json={}, headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


@pytest.mark.parametrize("host", ["other.example", "localhost.other.example", "127.0.0.1.other.example:80", "[", ""])
def test_another_sites_name_is_refused_without_a_token(reader, host):
    for method, path in [*PRIVATE, ("GET", "/")]:
        assert refusal(reader.request(method, path, json={}, headers={"Host": host})) == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_sites_page_can_link_to_the_page_and_do_nothing_else(writer, headers):
    for method, path in [*PRIVATE, ("OPTIONS", "/v1/recommend")]:
        response = writer.request(method, path, json={}, headers=headers)
        assert refusal(response) == 403 and "access-control-allow-origin" not in response.headers
    assert writer.get("/", headers=headers).status_code == 200


@pytest.mark.parametrize(
    "kind", [None, "text/plain", "application/x-www-form-urlencoded", "text/plain; application/json"]
)
def test_only_json_is_read(writer, kind):
    for path in ("/v1/recommend", "/v1/forget"):
        assert (
            refusal(writer.post(path, content='{"user": "u1"}', headers={"Content-Type": kind} if kind else {})) == 415
        )
    headers = {"Content-Type": "Application/JSON; charset=utf-8"}
    assert writer.post("/v1/history", content='{"user": "u1"}', headers=headers).json()["total"]


def test_everything_with_data_needs_the_token(locked):
    for method, path in PRIVATE:
        for given in ("", "Bearer", "Bearer open-sesam", "Basic open-sesame", "open-sesame"):
            assert refusal(locked.request(method, path, json={}, headers={"Authorization": given})) == 401
    assert locked.post("/v1/recommend", json={}, headers={"Authorization": "Bearer open-sesame"}).status_code == 200
    assert [locked.get(path).status_code for path in ("/", "/healthz", "/readyz")] == [200] * 3


def test_writes_need_writable(reader):
    for operation in OPERATIONS:
        if operation.kind == "write":
            response = reader.post(operation.path, json={})
            assert refusal(response) == 403 and "--writable" in response.text


def test_a_large_body_is_refused_whether_or_not_its_length_is_declared(writer):
    padded = b"{}" + b" " * 2**20
    assert refusal(writer.post("/v1/recommend", content=padded, headers=JSON)) == 413
    assert refusal(writer.post("/v1/recommend", content=iter([padded]), headers=JSON)) == 413
    assert refusal(writer.post("/v1/items", content=padded * 16, headers=JSON)) == 413
    assert writer.post("/v1/recommend", content=padded[:-2], headers=JSON).status_code == 200


@pytest.mark.parametrize(
    "content", [b"", b'{"user":', b'{"user": "\xff"}', b'{"user": "\\ud800"}', b'{"where": {"a": ' + b"[" * 100_000]
)
def test_a_body_that_is_not_json_is_refused(reader, content):
    assert refusal(reader.post("/v1/recommend", content=content, headers=JSON)) == 400


def test_wrong_routes_and_methods_have_problem_details(reader):
    assert refusal(reader.get("/v1/nothing")) == 404
    assert refusal(response := reader.get("/v1/recommend")) == 405 and response.headers["allow"] == "POST"


def test_text_is_never_taken_for_a_file(writer, tmp_path):
    (path := tmp_path / "rows.csv").write_text("user,item,title\nreader,from-the-file,Secret\n")
    for route in ("items", "interactions"):
        for rows in (str(path), [str(path)], {"books": str(path)}, [{"books": str(path)}], [[str(path)]]):
            assert refusal(writer.post(f"/v1/{route}", json={route: rows, "domain": "books"})) == 422


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--host", "0.0.0.0"], "needs a token"), (["--token", ""], "printable"), ([], "no thawrec model")],
)
def test_the_command_refuses_before_it_listens(tmp_path, arguments, words):
    environment = os.environ | {"THAWREC_TOKEN": ""}
    command = [COMMAND, "serve", tmp_path, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment)
    assert result.returncode == 1 and words in result.stderr and "Traceback" not in result.stderr
