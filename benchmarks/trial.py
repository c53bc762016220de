"""One system with one setting on one task, in a process of its own. `compare.py` starts it and reads its JSON lines."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle, repeat
from typing import Any

import numpy as np
from matrices import Fitted
from memory import peak_gigabytes
from systems import SYSTEMS, Unable
from tasks import Task
from threadpoolctl import threadpool_limits

TIMED_SECONDS = 0.25


def median_seconds(work: Callable[[Any], object], arguments: Iterable[Any]) -> float:
    times, end = [], time.perf_counter() + TIMED_SECONDS
    for argument in arguments:
        start = time.perf_counter()
        work(argument)
        times.append((now := time.perf_counter()) - start)
        if now > end:
            break
    return float(np.median(times))


def speed(model: Fitted, threads: int) -> dict[str, float]:
    """Of lists of 10, with one BLAS thread or with all, whichever suits the system."""
    users = [model.users[number] for number in np.random.default_rng(0).permutation(len(model.users))]
    model.one(users[0])
    timings = []
    for blas_threads in {1, threads}:
        with threadpool_limits(blas_threads, "blas"):
            timings.append([median_seconds(model.one, cycle(users)), median_seconds(model.many, repeat(model.users))])
    one, many = np.min(timings, axis=0)
    return {"latency_ms": one * 1e3, "users_per_second": len(users) / many}


def measure(
    name: str, task: Task, setting: dict[str, Any], threads: int, best: float, started: float
) -> Iterator[dict[str, Any]]:
    """Each model's figures. Only one that beats `best`, the system's nDCG@10 so far, has its requests timed."""
    fit_seconds, resumed = 0.0, started
    for model in SYSTEMS[name].fit(task, threads, **setting):
        fit_seconds += time.time() - resumed
        found = {"setting": setting | model.variant, "fit_seconds": fit_seconds, "peak_gigabytes": peak_gigabytes()}
        found |= task.score(model.lists())
        if found["ndcg@10"] > best:
            found, best = found | speed(model, threads), found["ndcg@10"]
        yield found
        resumed = time.time()


if __name__ == "__main__":
    name, folder, *rest = json.loads(sys.argv[1])
    try:
        for found in measure(name, Task(folder), *rest):
            print(json.dumps(found))
    except Unable as reason:
        print(json.dumps({"unable": str(reason)}))
