"""Every public call and command, through Python, the command line and HTTP, on the demo shop and on a task.

    python benchmarks/calls.py TASK_FOLDER [--set NAME=VALUE ...] [--only REGEX] [--keep FOLDER] [--cpu]

Times are milliseconds: the median of warm calls in Python and over HTTP (with a client on loopback), and one whole
process for a command. `--set` gives options of the fit, `--only` picks rows by name, `--keep` reuses the fitted models
between runs, and `--cpu` counts processor time in place of the clock's, for a busy machine. Needs httpx.
"""

import argparse
import itertools
import re
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import httpx
import polars as pl
from tasks import Task

import thawrec
from thawrec import generated, papers
from thawrec.config import read_assignments

COMMAND = Path(sys.executable).with_name("thawrec")
PATIENCE, MOST_REPEATS, BATCH = 0.3, 200, 1000  # seconds for each figure; calls; rows of a large request
QUICKLY = {"ter": {"epochs": 1}, "tmh": {"epochs": 1, "warm_epochs": 1}}  # only their models' commands are timed


class Call(NamedTuple):
    name: str
    python: Callable[[], Any] | None = None
    command: Callable[[], list[Any]] | None = None
    http: Callable[[], Any] | None = None


class Bench:
    """One input with its fitted model. Each way of calling gets a copy of that to change."""

    def __init__(self, folder: Path, data: tuple[Any, Any], text: Any, target: str, options: dict[str, Any]) -> None:
        self.folder, self.data, self.text, self.target, self.options = folder, data, text, target, options
        self.cleanup, self.server, self._numbers = ExitStack(), None, itertools.count()
        self.scratch = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(dir=folder)))

    def fit(self, **options: Any) -> thawrec.Recommender:
        return thawrec.fit(*self.data, text=self.text, **self.options | options)

    def copy(self, name: str, model: str = "thaw") -> Path:
        if not (self.folder / model).exists():
            options = {"model": model, "target": self.target} | QUICKLY[model] if model in QUICKLY else {}
            self.fit(**options).save(self.folder / model)
        if not (copy := self.scratch / f"{name}-{model}").exists():
            shutil.copytree(self.folder / model, copy)
        return copy

    def fresh(self, suffix: str = "") -> Path:
        return self.scratch / f"new{next(self._numbers)}{suffix}"

    def file(self, rows: list[dict[str, Any]]) -> str:
        pl.DataFrame(rows).write_parquet(path := self.fresh(".parquet"))
        return f"{self.target}={path}"

    def flags(self) -> list[str]:
        """The input, as commands take it."""
        tables = zip(("interactions", "items"), self.data, strict=True)
        flags = [f"--{flag}={domain}={path}" for flag, paths in tables for domain, path in paths.items()]
        flags += [f"--text={column}" for column in dict.fromkeys(itertools.chain(*self.text.values()))]
        return flags + [f"--set={name}={value}" for name, value in self.options.items()]

    @contextmanager
    def serving(self) -> Iterator[tuple[httpx.Client, int]]:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        with (log := self.fresh(".log")).open("w") as file:
            child = subprocess.Popen([COMMAND, "serve", self.copy("http"), "--writable", f"--port={port}"], stderr=file)
        try:
            while "running on" not in log.read_text():
                assert child.poll() is None, log.read_text()
                time.sleep(0.01)
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as client:
                yield client, child.pid
        finally:
            child.terminate()
            child.wait()

    @cached_property
    def client(self) -> httpx.Client:
        client, self.server = self.cleanup.enter_context(self.serving())
        return client

    def ask(self, path: str, body: Any = None) -> None:
        self.client.request("GET" if body is None else "POST", path, json=body).raise_for_status()


def calls(bench: Bench) -> Iterator[Call]:
    rec, model, domain = thawrec.load(bench.copy("python"), live=True), bench.copy("command"), bench.target
    table, users, numbers = rec.item_table(domain=domain), rec.users, itertools.count()
    user = next(user for user in users if domain in rec.history(user)["domain"])
    ids, history = table["item"].to_list(), rec.history(user).filter(domain=domain)["item"].to_list()[-10:]
    item, words = rec.recommend(user, domain=domain).items[0], rec.titles(ids[:1], domain)[0]
    shelf, crowd, leaving = ids[:20], users[:BATCH], iter(users[:0:-1])
    own = {"domain": domain}

    def asked(name: str, flags: list[Any] | None, route: str | None = "", **given: Any) -> Call:
        """A method with the same arguments in Python and over HTTP. `flags` start with the command's name."""
        method = name.partition(",")[0]
        http = None if route is None else lambda: bench.ask(f"/v1/{route or method}", given)
        command = flags and (lambda: [flags[0], model, *flags[1:]])
        return Call(name, lambda: getattr(rec, method)(**given), command, http)

    def new_items(count: int) -> list[dict[str, Any]]:
        rows = table.select(bench.text[domain]).sample(count, with_replacement=True).to_dicts()
        if bench.options.get("vector_column"):
            vectors = pl.read_parquet(bench.data[1][domain], columns=["vector"], n_rows=count)["vector"].to_list()
            rows = [row | {"vector": vector} for row, vector in zip(rows, vectors, strict=True)]
        return [row | {"item": f"new {next(numbers)}"} for row in rows]

    def new_events(count: int) -> list[dict[str, Any]]:
        return [{"user": crowd[n % len(crowd)], "item": ids[next(numbers) % len(ids)]} for n in range(count)]

    def added(kind: str, make: Callable[[int], Any], count: int) -> Call:
        return Call(
            f"add_{kind}, {count:,}",
            lambda: getattr(rec, f"add_{kind}")(make(count), domain),
            lambda: ["add", model, f"--{kind}", bench.file(make(count))],
            lambda: bench.ask(f"/v1/{kind}", {kind: make(count)} | own),
        )

    def each(flag: str, values: list[str]) -> list[str]:
        return [f"--{flag}={domain}={value}" for value in values]

    def started() -> None:
        with bench.serving():
            pass

    yield Call("--help", command=lambda: ["--help"])
    yield Call("load", lambda: thawrec.load(model))
    yield Call("info", rec.info, lambda: ["info", model], lambda: bench.ask("/v1/info"))
    yield asked("recommend", ["recommend", "--user", user], user=user)
    yield asked("recommend, history", ["recommend", *each("history", history)], history=history, **own)
    yield asked("recommend, explained", ["recommend", "--user", user, "--explain"], user=user, explain=True)
    where = f"{bench.text[domain][0]}~e"
    yield asked("recommend, filtered", ["recommend", "--user", user, "--where", where], user=user, where=where)
    named = bench.file([{"user": user} for user in crowd]).partition("=")[2]
    yield asked(f"recommend_many, up to {BATCH:,}", ["recommend", "--users", named], users=crowd)
    everyone = ["recommend", model, "--all-users", "--out", bench.fresh(".parquet")]
    yield Call(
        "recommend_batches, all", lambda: [part.to_polars() for part in rec.recommend_batches()], lambda: everyone
    )
    yield asked("rank", ["rank", "--user", user, *each("item", shelf)], user=user, items=shelf, **own)
    yield asked("score_matrix, 100 by 100", None, None, users=crowd[:100], items=ids[:100], **own)
    for by in ("both", "text"):
        yield asked(f"similar, {by}", ["similar", *each("item", [item]), "--by", by], items=[item], by=by, **own)
    yield asked("search", ["search", words, "--user", user], text=words, user=user)
    yield asked("audience", ["audience", *each("item", [item])], item=item, **own)
    yield asked("audience, of a draft", ["audience", "--text", words], text=words)
    yield asked("explain", ["explain", "--user", user, *each("item", [item])], user=user, item=item, **own)
    yield asked("history", None, user=user)
    yield Call("users", lambda: rec.users, http=lambda: bench.ask("/v1/users", {"text": users[-1]}))
    yield asked("item_table, 20", None, "describe", items=shelf, **own)
    yield Call("item_table, all", rec.item_table)
    yield asked("titles, 20", None, None, items=shelf, **own)
    for form in ("to_dict", "to_polars", "to_pandas", "__repr__"):
        yield Call(f"a list's {form}", getattr(rec.recommend(user), form))
    for path in ("/", "/readyz", "/metrics", "/openapi.json"):
        yield Call(f"GET {path}", http=lambda path=path: bench.ask(path))
    for count in (1, BATCH):
        yield added("interactions", new_events, count)
        yield added("items", new_items, count)
    for name, flags in (("hide", ["hide"]), ("unhide", ["hide", "--undo"]), ("remove", ["remove"])):
        yield asked(f"{name}_items", [*flags, *each("item", ids[-20:])], name, items=ids[-20:], **own)
    yield Call(
        "forget_user",
        lambda: rec.forget_user(next(leaving)),
        lambda: ["forget", model, "--user", next(leaving)],
        lambda: bench.ask("/v1/forget", {"user": next(leaving)}),
    )
    yield Call("refresh", rec.refresh)
    yield Call("compact", rec.compact, lambda: ["compact", model])
    yield Call("save", lambda: rec.save(bench.fresh()))
    yield Call("serve, start and stop", http=started)
    yield from trainings(bench)


def trainings(bench: Bench) -> Iterator[Call]:
    given, flags = bench.options | {"text": bench.text}, bench.flags()
    yield Call("check", command=lambda: ["check", *flags])
    yield Call("fit", bench.fit, lambda: ["fit", *flags, "--out", bench.fresh()])
    yield Call(
        "evaluate",
        lambda: thawrec.evaluate(*bench.data, split="random", **given).to_html(),
        lambda: ["evaluate", *flags, "--split=random", "--out", bench.fresh(".html")],
    )
    yield Call(
        "tune, 1 trial",
        lambda: thawrec.tune(*bench.data, split="random", trials=1, **given),
        lambda: ["tune", *flags, "--split=random", "--trials=1", "--out", bench.fresh(".toml")],
    )
    yield Call(
        "export",
        lambda: papers.export_vectors(thawrec.load(bench.copy("python", "ter")), bench.fresh()),
        lambda: ["export", bench.copy("command", "ter"), "--out", bench.fresh()],
    )
    yield Call(
        "train, 1 epoch",
        lambda: papers.continue_training(thawrec.load(bench.copy("python", "tmh")), epochs=1),
        lambda: ["train", bench.copy("command", "tmh"), "--epochs=1"],
    )
    if bench.folder.name == "shop":
        yield Call("demo", command=lambda: ["demo", "--out", bench.fresh()])


def milliseconds(call: Callable[[], Any], clock: Callable[[], float], repeats: int) -> float:
    """The first call, which may load and compile, counts only if it is the only one."""
    times: list[float] = []
    while len(times) < min(2, repeats) or (len(times) < repeats and sum(times[1:]) < PATIENCE):
        began = clock()
        call()
        times.append(clock() - began)
    return 1000 * median(times[1:] or times)


def timed(bench: Bench, call: Call, cpu: bool) -> list[str]:
    def processor() -> float:
        """Of this process, its finished commands and the server."""
        served = time.clock_gettime((~bench.server << 3) | 2) if bench.server else 0  # Linux's clock of a process
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) + served

    def run() -> None:
        done = subprocess.run([COMMAND, *arguments], capture_output=True, text=True)
        assert not done.returncode, done.stderr

    # A command's arguments are made before the clock starts, with the files and models that they name.
    clock, arguments = processor if cpu else time.perf_counter, call.command and call.command()
    once = call.name.startswith(("fit", "evaluate", "tune", "train", "serve"))
    repeats = 1 if once else 20 if call.name.startswith(("add", "forget", "save")) else MOST_REPEATS
    if call.http:
        bench.client  # noqa: B018 (started before the clock is)
    figures = (
        call.python and milliseconds(call.python, clock, repeats),
        arguments and milliseconds(run, clock, 1),
        call.http and milliseconds(call.http, clock, repeats),
    )
    return [
        "" if figure is None else f"{figure:,.{3 if figure < 1 else 1 if figure < 100 else 0}f}" for figure in figures
    ]


def benches(task: Task, folder: Path, options: dict[str, Any]) -> Iterator[Bench]:
    for name in ("shop", task.folder.name):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, table in generated.shop().items():
        table.write_csv(folder / "shop" / name)
    domains = ("books", "films")
    data = tuple({name: folder / "shop" / f"{name}.{kind}.csv" for name in domains} for kind in ("clicks", "items"))
    yield Bench(folder / "shop", data, {name: ["title", "summary"] for name in domains}, "books", options)
    yield Bench(
        folder / task.folder.name, (task.interactions, task.items), task.text, task.target, task.options | options
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", type=Task)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--only", type=re.compile, default="")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--cpu", action="store_true")
    given = parser.parse_args()
    with ExitStack() as stack:
        folder = given.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        both = list(benches(given.task, folder, read_assignments(given.set)))
        for bench in both:
            stack.enter_context(bench.cleanup)
        print(f"| call | shop: Python | command | HTTP | {given.task.folder.name}: Python | command | HTTP |")
        print("|---|" + "---:|" * 6)
        for pair in itertools.zip_longest(*map(calls, both)):
            if given.only.search(name := pair[0].name):
                cells = [timed(bench, call or Call(name), given.cpu) for bench, call in zip(both, pair, strict=True)]
                print(f"| {name} | {' | '.join(itertools.chain(*cells))} |", flush=True)
