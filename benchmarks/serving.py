"""The server under wrk on loopback, beside empty endpoints and implicit's ALS in the same application.

    python benchmarks/serving.py FOLDER [--seconds 4] [--minutes 10] [--workers 1]

The first run fits both models on a generated catalogue and keeps them in FOLDER. With --minutes, it only watches the
memory of `thawrec serve` under load. Needs wrk, implicit and psutil.
"""

import argparse
import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import polars as pl
import psutil
import scipy.sparse as sp
from fastapi import FastAPI
from implicit.cpu.als import AlternatingLeastSquares

import thawrec
from thawrec.server import bodies, process
from thawrec.server.endpoint import Endpoint
from thawrec.server.operations import Operation

ITEMS, USERS, LIKES, TOPICS, WIDTH = 100_000, 50_000, 20, 1000, 32
FACTORS, CONNECTIONS, CROWD, ROUNDS = 64, 8, 64, 3
SCRIPT = """
local requests = {}
function init(arguments)
  for user = 1, %d do
    local body = '{"user": "u' .. (user - 1) .. '", "k": 10' .. arguments[1] .. '}'
    requests[user] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request() return requests[math.random(#requests)] end
function done(summary, latency)
  local failed = 0
  for _, count in pairs(summary.errors) do failed = failed + count end
  print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99), latency.max, failed)
end
"""


def generated_items(first: int, count: int) -> pl.DataFrame:
    """Each item has a topic, which shows in its words and its vector."""
    numbers, random = np.arange(first, first + count), np.random.default_rng(first + 1)
    topics, centres = numbers % TOPICS, np.random.default_rng(0).normal(size=(TOPICS, WIDTH))
    words = topics[:, None] * 20 + random.integers(40, size=(count, 8))
    vectors = (centres[topics] + 0.7 * random.normal(size=(count, WIDTH))).astype(np.float32)
    titles = [" ".join(f"w{word}" for word in row) for row in words.tolist()]
    return pl.DataFrame(
        {"item": [f"i{n}" for n in numbers], "title": titles, "vector": vectors, "in_stock": numbers % 7 > 0}
    )


def generated_likes() -> tuple[np.ndarray, np.ndarray]:
    """Each user likes items of three topics, and the earlier items of a topic more."""
    random = np.random.default_rng(0)
    users = np.repeat(np.arange(USERS), LIKES)
    topics = random.integers(TOPICS, size=(USERS, 3))[users, random.integers(3, size=len(users))]
    return users, topics + TOPICS * (random.random(len(users)) ** 2 * (ITEMS // TOPICS)).astype(int)


def liked_matrix() -> sp.csr_matrix:
    users, items = generated_likes()
    return sp.csr_matrix((np.ones(len(users), np.float32), (users, items)), (USERS, ITEMS))


def fit(folder: Path) -> None:
    if not (folder / "model").exists():
        users, items = generated_likes()
        log = pl.DataFrame({"user": [f"u{n}" for n in users], "item": [f"i{n}" for n in items]})
        model = thawrec.fit(log, generated_items(0, ITEMS), text="title", vector_column="vector", preset="fast")
        model.save(folder / "model")
    if not (folder / "als.npz").exists():
        als = AlternatingLeastSquares(FACTORS, iterations=5, random_state=0)
        als.fit(liked_matrix(), show_progress=False)
        als.save(folder / "als.npz")


class OnTheLoop(Endpoint):
    async def read(self, *given: Any) -> bytes:
        return self._work(*given)


def with_peers() -> FastAPI:
    """The real application. The extra routes go first, where routing costs least."""
    app, liked = process.worker_app(), liked_matrix()
    als, live = AlternatingLeastSquares.load(os.environ["ALS"]), app.state.live
    users, items = {f"u{n}": n for n in range(USERS)}, [f"i{n}" for n in range(ITEMS)]

    def by_als(_: Any, body: bodies.Recommend) -> bodies.ItemList:
        user = users[body.user]
        found = zip(*(part.tolist() for part in als.recommend(user, liked[user], N=body.k)), strict=True)
        return bodies.ItemList([bodies.RankedItem(items[n], "", rank, s, "") for rank, (n, s) in enumerate(found, 1)])

    def nothing(_: Any, body: bodies.Recommend) -> bodies.ItemList:
        return bodies.ItemList([])

    async def empty():
        return {}

    for function in (by_als, nothing):
        app.add_route(f"/v1/{function.__name__}", OnTheLoop(Operation(function), live, False), ["POST"])
    app.post("/empty")(empty)
    app.router.routes[:] = [*app.router.routes[:-4:-1], *app.router.routes[:-3]]
    return app


class Server:
    def __init__(self, url: str, pid: int, script: Path) -> None:
        self.url, self.process, self.script = url, psutil.Process(pid), script
        self.client = httpx.Client(base_url=url, timeout=120, trust_env=False)

    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children()]

    def cpu_seconds(self) -> float:
        return sum(sum(one.cpu_times()[:2]) for one in self.processes())

    def load(self, path: str, seconds: int, more: str = "", connections: int = CONNECTIONS) -> np.ndarray:
        """Requests per second, p50, p99 and the longest in ms, and the server's CPU microseconds per request."""
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", self.script]
        start = self.cpu_seconds()
        output = subprocess.check_output(["wrk", *options, self.url + path, "--", more], text=True)
        count, duration, *latencies, failed = map(float, output.splitlines()[-1].split())
        assert not failed, output
        return np.array(
            [1e6 * count / duration, *np.divide(latencies, 1000), 1e6 * (self.cpu_seconds() - start) / count]
        )

    def load_while(self, write: Callable[[], int], seconds: int) -> tuple[np.ndarray, float]:
        """`load` on /v1/recommend while `write` repeats. Also returns the rows written per second."""
        with ThreadPoolExecutor(1) as pool:
            reading, rows, start = pool.submit(self.load, "/v1/recommend", seconds), 0, time.perf_counter()
            while not reading.done():
                rows += write()
            return reading.result(), rows / (time.perf_counter() - start)


@contextmanager
def serving(folder: Path, workers: int, peers: bool) -> Iterator[Server]:
    """A server on a copy of the model, since the runs write to it."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch, socket.create_server(("127.0.0.1", 0)) as probe:
        port, model = probe.getsockname()[1], shutil.copytree(folder / "model", Path(scratch, "model"))
        probe.close()
        (script := Path(scratch, "requests.lua")).write_text(SCRIPT % USERS)
        command = [Path(sys.executable).with_name("thawrec"), "serve", model, "--writable"]
        command += [f"--port={port}", f"--workers={workers}"]
        if peers:
            code = f"import serving; serving.process.run('serving:with_peers', '127.0.0.1', {port}, {workers})"
            command = [sys.executable, "-c", code]
        settings = {process.SETTINGS: json.dumps({"folder": str(model), "writable": True}), "ALS": f"{folder}/als.npz"}
        environment = os.environ | settings | {"PYTHONPATH": str(Path(__file__).parent), "OPENBLAS_NUM_THREADS": "1"}
        with (log := Path(scratch, "log")).open("w") as file:
            child = subprocess.Popen(command, env=environment, stderr=file)
        try:
            server = Server(f"http://127.0.0.1:{port}", child.pid, script)
            while log.read_text().count("startup complete") < workers or "running on" not in log.read_text():
                assert child.poll() is None, log.read_text()
                time.sleep(0.2)
            yield server
        finally:
            child.terminate()
            child.wait()


def adding(server: Server, firsts: Iterator[int], size: int, pause: float) -> Callable[[], int]:
    def add() -> int:
        server.client.post(
            "/v1/items", json={"items": generated_items(next(firsts), size).to_dicts()}
        ).raise_for_status()
        time.sleep(pause)
        return size

    return add


def show(name: str, figures: np.ndarray) -> None:
    print(
        f"{name:<46}{figures[0]:>10,.0f}{figures[1]:>8.2f}{figures[2]:>8.2f}{figures[3]:>8.1f}{figures[4]:>8.0f}",
        flush=True,
    )


def compare(server: Server, seconds: int) -> None:
    print(f"{f'{ITEMS:,} items, {CONNECTIONS} connections':<46}requests/s  p50 ms  p99 ms  max ms  CPU µs")
    paths = {
        "/v1/recommend": "/v1/recommend",
        "an empty FastAPI route": "/empty",
        "our own route with no ranking": "/v1/nothing",
        f"implicit's ALS, {FACTORS} factors": "/v1/by_als",
    }
    for path in paths.values():
        server.load(path, 1)
    medians = np.median([[server.load(path, seconds) for path in paths.values()] for _ in range(ROUNDS)], axis=0)
    for name, figures in zip(paths, medians, strict=True):
        show(name, figures)
    show("/v1/recommend, 1 connection", server.load("/v1/recommend", seconds, connections=1))
    for name, path in list(paths.items())[:2]:
        show(f"{name}, {CROWD} connections", server.load(path, seconds, connections=CROWD))
    show("/v1/recommend with a filter", server.load("/v1/recommend", seconds, ', "where": {"in_stock": true}'))
    firsts = itertools.count(ITEMS, 1000)
    adding(server, firsts, 1, 0)()  # loads the kernels
    for name, size, pause in (("single items", 1, 0.1), ("batches of 1,000", 1000, 0)):
        figures, rate = server.load_while(adding(server, firsts, size, pause), 3 * seconds)
        show(f"  while adding {name}, {rate:,.0f} items/s", figures)
    for name, figures in list(zip(paths, medians, strict=True))[1:]:
        by_rate, by_cpu = medians[0, 0] / figures[0], figures[4] / medians[0, 4]
        print(f"Against {name}: {by_rate:.2f} times the requests/s ({by_cpu:.2f} by CPU time)")


def soak(server: Server, minutes: int) -> None:
    users = itertools.count()

    def click() -> int:
        event = {"user": f"u{next(users) % USERS}", "item": "i1"}
        server.client.post("/v1/interactions", json={"interactions": [event]}).raise_for_status()
        time.sleep(0.2)
        return 1

    print(f"{'With 5 events/s. MB resident / proportional':<46}requests/s  p50 ms  p99 ms  max ms  CPU µs")
    for minute in range(1, minutes + 1):
        figures, _ = server.load_while(click, 60)
        resident, proportional = (
            np.sum([(m.rss, m.pss) for m in map(psutil.Process.memory_full_info, server.processes())], 0) / 1e6
        )
        show(f"minute {minute}: {resident:,.1f} / {proportional:,.1f}", figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    for name, default in (("seconds", 4), ("minutes", 0), ("workers", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    fit(given.folder)
    with serving(given.folder, given.workers, peers=not given.minutes) as server:
        soak(server, given.minutes) if given.minutes else compare(server, given.seconds)
