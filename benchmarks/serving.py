"""The server under wrk on loopback, beside empty endpoints and implicit's ALS in the same application.

    python benchmarks/serving.py FOLDER [--items 100000] [--seconds 4] [--minutes 10] [--workers 1]

The first run generates a task with as many users as items, fits both models and keeps them in FOLDER. With --minutes,
it only watches the memory of `thawrec serve` under load. Needs wrk, implicit and psutil.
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
import msgspec
import numpy as np
import polars as pl
import psutil
import scipy.sparse as sp
from fastapi import FastAPI
from implicit.cpu.als import AlternatingLeastSquares
from tasks import Task

from thawrec.generated import write_task
from thawrec.server import bodies, process
from thawrec.server.endpoint import Endpoint, Shortcut
from thawrec.server.operations import Operation

DOMAIN = "books"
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


def liked_matrix(folder: Path) -> sp.csr_matrix:
    """By the numbers in the ids."""
    task = Task(folder / "task")
    log = pl.read_parquet(task.interactions[DOMAIN], columns=["user", "item"])
    users, items = log.select(pl.all().str.slice(1).cast(pl.Int32)).to_numpy().T
    shape = users.max() + 1, pl.scan_parquet(task.items[DOMAIN]).select(pl.len()).collect().item()
    return sp.csr_matrix((np.ones(len(users), np.float32), (users, items)), shape)


def fit(folder: Path, items: int) -> None:
    if not (folder / "task" / "task.json").exists():
        write_task(folder / "task", items, domains=[DOMAIN])
    if not (folder / "model").exists():
        Task(folder / "task").fit(preset="fast").save(folder / "model")
    if not (folder / "als.npz").exists():
        als = AlternatingLeastSquares(FACTORS, iterations=5, random_state=0)
        als.fit(liked_matrix(folder), show_progress=False)
        als.save(folder / "als.npz")


class OnTheLoop(Endpoint):
    async def read(self, *given: Any) -> bytes:
        await self._live.catch_up()
        return self._work(*given)


def with_peers() -> FastAPI:
    """The real application. The extra operations are reached as its own are, and FastAPI's route comes first."""
    app, liked = process.worker_app(), liked_matrix(folder := Path(os.environ["FOLDER"]))
    als, live = AlternatingLeastSquares.load(folder / "als.npz"), app.state.live
    users, items = {f"u{n}": n for n in range(liked.shape[0])}, [f"i{n}" for n in range(liked.shape[1])]

    def by_als(_: Any, body: bodies.Recommend) -> bodies.ItemList:
        user = users[body.user]
        found = zip(*(part.tolist() for part in als.recommend(user, liked[user], N=body.k)), strict=True)
        return bodies.ItemList([bodies.RankedItem(items[n], "", rank, s, "") for rank, (n, s) in enumerate(found, 1)])

    def nothing(_: Any, body: bodies.Recommend) -> bodies.ItemList:
        return bodies.ItemList([])

    async def empty():
        return {}

    endpoints = next(layer.kwargs["endpoints"] for layer in app.user_middleware if layer.cls is Shortcut)
    for function in (by_als, nothing):
        endpoints["POST", f"/v1/{function.__name__}"] = OnTheLoop(Operation(function), live, False)
    app.post("/empty")(empty)
    app.router.routes.insert(0, app.router.routes.pop())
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
        (script := Path(scratch, "requests.lua")).write_text(SCRIPT % liked_matrix(folder).shape[0])
        command = [Path(sys.executable).with_name("thawrec"), "serve", model, "--writable"]
        command += [f"--port={port}", f"--workers={workers}"]
        if peers:
            code = f"import serving; serving.process.run('serving:with_peers', '127.0.0.1', {port}, {workers})"
            command = [sys.executable, "-c", code]
        settings = {process.SETTINGS: json.dumps({"folder": str(model), "writable": True}), "FOLDER": str(folder)}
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


def adding(server: Server, folder: Path, numbers: Iterator[int], size: int, pause: float) -> Callable[[], int]:
    """The task's new items, over and over under new ids. They are encoded beforehand, to leave the cores to others."""
    rows = pl.read_parquet(Task(folder / "task").new_items).drop("item").to_dicts()
    encoded = itertools.cycle([msgspec.json.encode(row)[1:] for row in rows])

    def add() -> int:
        items = b",".join(b'{"item": "new%d", %b' % (next(numbers), next(encoded)) for _ in range(size))
        headers = {"Content-Type": "application/json"}
        server.client.post("/v1/items", content=b'{"items": [%b]}' % items, headers=headers).raise_for_status()
        time.sleep(pause)
        return size

    return add


def show(name: str, figures: np.ndarray) -> None:
    print(
        f"{name:<46}{figures[0]:>10,.0f}{figures[1]:>8.2f}{figures[2]:>8.2f}{figures[3]:>8.1f}{figures[4]:>8.0f}",
        flush=True,
    )


def compare(server: Server, folder: Path, seconds: int) -> None:
    heading = f"{liked_matrix(folder).shape[1]:,} items, {CONNECTIONS} connections"
    print(f"{heading:<46}requests/s  p50 ms  p99 ms  max ms  CPU µs")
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
    numbers = itertools.count()
    adding(server, folder, numbers, 1, 0)()  # loads the kernels
    for name, size, pause in (("single items", 1, 0.1), ("batches of 1,000", 1000, 0)):
        figures, rate = server.load_while(adding(server, folder, numbers, size, pause), 3 * seconds)
        show(f"  while adding {name}, {rate:,.0f} items/s", figures)
    for name, figures in list(zip(paths, medians, strict=True))[1:]:
        by_rate, by_cpu = medians[0, 0] / figures[0], figures[4] / medians[0, 4]
        print(f"Against {name}: {by_rate:.2f} times the requests/s ({by_cpu:.2f} by CPU time)")


def soak(server: Server, minutes: int) -> None:
    users = itertools.count()

    def click() -> int:
        event = {"user": f"u{next(users)}", "item": "i1"}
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
    for name, default in (("items", 100_000), ("seconds", 4), ("minutes", 0), ("workers", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    fit(given.folder, given.items)
    with serving(given.folder, given.workers, peers=not given.minutes) as server:
        soak(server, given.minutes) if given.minutes else compare(server, given.folder, given.seconds)
