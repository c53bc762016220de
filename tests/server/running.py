"""The generated shop's model, and real servers on loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import httpx

import thawrec
from thawrec import generated

COMMAND = Path(sys.executable).with_name("thawrec")
shop = cache(generated.shop)


def fit_shop(**options):
    clicks, items = (
        {name: shop()[f"{name}.{kind}.csv"] for name in ("books", "films")} for kind in ("clicks", "items")
    )
    options = {"text": ["title", "summary"], "preset": "fast", "encoder": "none", "threads": 1} | options
    return thawrec.fit(clicks, items, **options)


def ask(client, route, key=None, **body):
    response = client.post(f"/v1/{route}", json=body, headers={"Idempotency-Key": key} if key else {})
    assert response.status_code == 200, response.text
    return response.json()


def ids(answer):
    return [row["item"] for row in answer["items"]]


def refusal(response):
    """The status of a response that has problem details."""
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == response.status_code and response.json()["detail"]
    return response.status_code


class Server:
    def __init__(self, folder, arguments, log):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url, self._log = f"http://127.0.0.1:{port}", log
        command = [COMMAND, "serve", folder, "--port", str(port), *arguments]
        environment = os.environ | {"TMPDIR": str(Path(log.name).parent), "THAWREC_TOKEN": ""}
        self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment, start_new_session=True)

    def client(self):
        return httpx.Client(base_url=self.url, timeout=120, trust_env=False, verify=False)

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def wait_for(self, text, count=1, running=True):
        deadline = time.monotonic() + 180
        while self.log.count(text) < count:
            assert (self.process.poll() is None or not running) and time.monotonic() < deadline, self.log
            time.sleep(0.05)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@contextmanager
def serving(folder, *arguments, workers=1):
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("w") as log:
        server = Server(folder, [*arguments, "--workers", str(workers)], log)
        try:
            server.wait_for("Application startup complete", workers)
            server.wait_for("Uvicorn running")
            yield server
        finally:
            server.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.process.wait(20)
            server.kill()


@contextmanager
def repeating(*tasks):
    """Run each task over and over in a thread of its own. Any failure is raised at the end."""
    stop, failures = threading.Event(), []

    def repeat(task):
        try:
            while not stop.is_set():
                task()
        except BaseException as error:
            failures.append(error)

    threads = [threading.Thread(target=repeat, args=[task]) for task in tasks]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    if failures:
        raise failures[0]
