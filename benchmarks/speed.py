"""Requests beside implicit's ALS, and fits beside LightFM, in one run.

    python benchmarks/speed.py requests TASKS/papers-known
    python benchmarks/speed.py fits TASKS/papers-new-items
    python benchmarks/speed.py adds TASKS/office-next

Needs the `bench` extra.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp
from tasks import Task
from threadpoolctl import threadpool_limits

import thawrec
from thawrec.parallel import thread_count

THAWREC = str(Path(sys.executable).with_name("thawrec"))
THREADS = thread_count(None)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def alternating(*works: Callable[[], object], rounds: int = 5) -> list[float]:
    """The median time of each, taken in turns so that they meet the same noise."""
    return np.median([[seconds(work) for work in works] for _ in range(rounds)], axis=0).tolist()


def command(*arguments: object, cache: str | None = None) -> tuple[float, float]:
    """Seconds and peak GB of one run of the CLI."""
    environment = os.environ | ({"THAWREC_CACHE": cache} if cache else {})
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen([THAWREC, *map(str, arguments)], env=environment, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {process.args}")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def fit_command(task: Task, *options: object, cache: str | None = None) -> tuple[float, float]:
    files = [
        f"--{kind}={name}={path}" for kind in ("interactions", "items") for name, path in getattr(task, kind).items()
    ]
    return command("fit", *files, *(f"--text={column}" for column in task.text[task.target]), *options, cache=cache)


def matrix(task: Task) -> tuple[list[str], pl.DataFrame, sp.csr_matrix]:
    events, items = pl.read_parquet(task.interactions[task.target]), pl.read_parquet(task.items[task.target])
    users = events["user"].unique().sort()
    cells = [events[name].cast(pl.Enum(ids)).to_physical() for name, ids in (("user", users), ("item", items["item"]))]
    return users.to_list(), items, sp.csr_matrix((np.ones(len(events), np.float32), cells), (len(users), len(items)))


def requests(task: Task) -> None:
    from implicit.cpu.als import AlternatingLeastSquares

    rec, (users, _, likes) = task.fit(), matrix(task)
    rows, numbers = list(likes), np.arange(len(users))
    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(128, 10, 100, iterations=2, num_threads=THREADS)
        als.fit(likes, show_progress=False)
    timings = []
    for blas_threads in {1, THREADS}:  # implicit gets whichever suits it
        with threadpool_limits(blas_threads, "blas"):
            timings += [
                alternating(
                    lambda: [rec.recommend(user).items for user in users],
                    lambda: [als.recommend(number, likes[number]) for number in range(len(users))],
                    lambda: [als.recommend(number, row) for number, row in enumerate(rows)],
                    lambda: rec.recommend_many(users),
                    lambda: als.recommend(numbers, likes),
                )
            ]
    one, als_one, als_bare, many, als_many = np.min(timings, axis=0) / len(users)
    print(f"recommend: {one * 1e3:.3f} ms, implicit {als_one * 1e3:.3f} ms: {als_one / one:.2f} times as fast")
    print(f"  implicit with the user's row cut out beforehand: {als_bare * 1e3:.3f} ms: {als_bare / one:.2f} times")
    print(f"recommend_many: {1 / many:,.0f} users/s, implicit {1 / als_many:,.0f}: {als_many / many:.2f} times as fast")
    with tempfile.TemporaryDirectory() as folder:
        rec.save(folder)
        for arguments in (["recommend", folder, "--user", users[0]], ["--help"]):
            print(f"thawrec {arguments[0]}: {np.median([command(*arguments)[0] for _ in range(5)]):.2f} s")


def fits(task: Task) -> None:
    from lightfm import LightFM
    from sklearn.feature_extraction.text import TfidfVectorizer

    _, items, likes = matrix(task)
    texts = items.select(pl.concat_str(task.text[task.target], separator=" ", ignore_nulls=True)).to_series()
    words = TfidfVectorizer(stop_words="english", sublinear_tf=True, min_df=2, dtype=np.float32).fit_transform(texts)
    features = sp.hstack([words, 0.5 * sp.eye(len(items))], "csr", np.float32)
    # The setting with which LightFM scores best on papers-new-items.
    settings = {"loss": "warp", "item_alpha": 2e-4, "user_alpha": 2e-4, "max_sampled": 100, "random_state": 0}
    task.fit(preset="fast")  # compiles, which happens once per installation
    peers, own = [], {}
    for _ in range(3):  # in turns, so that they meet the same noise
        fit = partial(LightFM(128, **settings).fit, item_features=features, epochs=20, num_threads=THREADS)
        peers.append(seconds(partial(fit, likes.tocoo())))
        for preset in ("fast", "balanced"):
            with tempfile.TemporaryDirectory() as folder:
                for vectors in ("encoding", "cached vectors"):
                    figures = fit_command(task, "--preset", preset, "--out", f"{folder}/{vectors}", cache=folder)
                    own.setdefault(f"{preset}, with {vectors}", []).append(figures)
    print(f"LightFM: {(peer := np.median(peers)):.1f} s")
    for name, runs in own.items():
        taken, memory = np.median(runs, axis=0)
        print(f"{name}: {taken:.1f} s ({taken / peer:.2f} of LightFM's), {memory:.2f} GB")


def adds(task: Task) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print("fit: {:.1f} s, {:.2f} GB".format(*fit_command(task, "--out", folder)))
        rec, title = thawrec.load(folder), task.text[task.target][0]
        titles = pl.read_parquet(task.items[task.target])[title][:101]
        rows = [{"item": f"new{number}", title: f"{text} {time.time()}"} for number, text in enumerate(titles)]
        whole = [seconds(lambda row=row: rec.add_items([row], task.target)) for row in rows]
        encoding = [seconds(lambda row=row: rec.state.items.corpus.encoder.encode([row[title]])) for row in rows]
        print(f"add_items, one item to {rec}: {np.median(whole) * 1e3:.1f} ms, of which encoding", end=" ")
        print(f"{np.median(encoding) * 1e3:.1f} ms; the first, which loads the encoder, {whole[0]:.2f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (requests, fits, adds)}
    if len(sys.argv) != 3 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](Task(sys.argv[2]))
