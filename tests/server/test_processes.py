"""Real servers: several workers, refits under load, a full disk, and SIGKILL."""

import itertools
import os
import random
import resource
import shutil
import subprocess
import time
from contextlib import ExitStack

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from server.running import COMMAND, ask, fit_shop, ids, refusal, repeating, serving

import thawrec

KILLS = int(os.environ.get("THAWREC_TEST_KILLS", "3"))


@pytest.fixture(scope="module")
def pair(saved, tmp_path_factory):
    """Two workers, and a connection to each."""
    folder = shutil.copytree(saved, tmp_path_factory.mktemp("pair") / "model")
    with serving(folder, "--writable", "--access-log", workers=2) as server, ExitStack() as stack:
        clients, deadline = {}, time.monotonic() + 60
        while len(clients) < 2:
            assert time.monotonic() < deadline
            client = stack.enter_context(server.client())
            clients[worker_behind(client.get("/healthz"), server)] = client
        yield folder, server, list(clients.values())


def worker_behind(response, server):
    ours = tuple(response.extensions["network_stream"].get_extra_info("client_addr"))
    workers = psutil.Process(server.process.pid).children()
    return next(worker.pid for worker in workers for link in worker.net_connections() if link.raddr == ours)


def test_a_write_is_seen_by_the_next_request_on_the_other_worker(pair):
    folder, _, clients = pair
    for number in range(10):
        one, other = clients if number % 2 else reversed(clients)
        name = f"fresh{number}"
        ask(one, "items", items=[{"item": name, "title": "The Red Dragon"}], domain="books")
        assert ids(ask(other, "recommend", allow=[name])) == [name]
        event = {"interactions": [{"user": name, "item": name}], "domain": "books"}
        assert [ask(client, "interactions", name, **event)["repeated"] for client in (one, other)] == [False, True]
        assert ask(other, "recommend", user=name) == ask(one, "recommend", user=name)
        ask(one, "hide", items=[name])
        assert ids(ask(other, "recommend", allow=[name])) == []
    ask(one, "forget", user=name)
    assert ask(other, "history", user=name)["total"] == 0
    printed = subprocess.run([COMMAND, "recommend", folder, "--user", "fresh0"], capture_output=True, text=True).stdout
    assert set(ids(ask(one, "recommend", user="fresh0"))) <= set(printed.replace(",", " ").split())


def test_metrics_count_every_worker_and_logs_hold_no_data(pair):
    _, server, clients = pair
    for client in clients * 3:
        ask(client, "rank", user="private-user", items=["b1"])
        client.post("/v1/similar", json={"items": ["private-item"]})
        client.get("/private-path?private-query")
    for client in clients:
        text = client.get("/metrics").text
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        counts = {(s.labels["route"], s.labels["status"]): s.value for s in samples if s.name.endswith("_count")}
        assert [counts["/v1/rank", "200"], counts["/v1/similar", "422"], counts["other", "404"]] == [6, 6, 6]
        assert "private" not in text + server.log
    assert server.log.count("/v1/rank 200") == 6


def test_a_refit_is_swapped_in_under_load_and_keeps_the_later_writes(pair):
    folder, server, clients = pair
    refit, acknowledged = fit_shop(model="content"), []

    def write():
        user = f"during{len(acknowledged)}"
        ask(clients[0], "interactions", interactions=[{"user": user, "item": "b1"}], domain="books")
        acknowledged.append(user)

    def read(client):
        assert len(ids(ask(client, "recommend", user="u1"))) == 10

    write()
    with server.client() as third, repeating(write, lambda: read(clients[1]), lambda: read(third)):
        refit.save(folder)
        server.wait_for("Serving a refitted model", 2)
    for client in clients:
        assert client.get("/v1/info").json()["model"] == "content"
        assert set(ask(client, "users", text="during", k=1000)["users"]) == set(acknowledged)
        assert ids(ask(client, "recommend", user="u1")) == thawrec.load(folder).recommend("u1").items


def test_workers_stop_when_their_parent_is_killed(pair):
    """The last test of the pair."""
    server = pair[1]
    server.process.kill()
    server.wait_for("Finished server process", 2, running=False)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_refuses_writes_and_serves_reads(folder):
    item = {"items": [{"item": "large", "title": "Dragon", "summary": os.urandom(100_000).hex()}], "domain": "books"}
    with serving(folder, "--writable") as server, server.client() as client:
        before = ask(client, "recommend", user="u1")
        usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        full = (folder / "journal.sqlite").stat().st_size + 50_000
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (full, usual[1]))
        assert refusal(client.post("/v1/items", json=item, headers={"Idempotency-Key": "k"})) == 503
        assert ask(client, "recommend", user="u1") == before
        assert ids(ask(client, "recommend", allow=["large"])) == []
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)
        assert not ask(client, "items", "k", **item)["repeated"]
    assert thawrec.load(folder).recommend(allow=["large"]).items == ["large"]


def script(name):
    """One client's writes, in order. Each is a route, its body, and what must be true ever after."""
    for number in itertools.count():
        item, user = f"{name}-item{number}", f"{name}-user{number}"
        hides, forgets = number % 3 == 1, number % 7 == 2
        yield "items", {"items": [{"item": item, "title": f"The Red Dragon {number}"}]}, lambda m, i=item: m.titles(i)
        check = (lambda m: True) if forgets else (lambda m, u=user: m.history(u)["weight"].to_list() == [1])
        yield "interactions", {"interactions": [{"user": user, "item": item}]}, check
        if hides:
            yield "hide", {"items": [item]}, lambda m, i=item: not m.recommend(allow=[i]).items
        if forgets:
            yield "forget", {"user": user}, lambda m, u=user: m.history(u).is_empty()


class Writer:
    """Retries a write with its key until it is acknowledged."""

    def __init__(self, name):
        self.name, self.writes, self.checks = name, script(name), []
        self.next = next(self.writes)

    def send(self, client):
        route, body, check = self.next
        try:
            ask(client, route, f"{self.name}{len(self.checks)}", domain="books", **body)
        except httpx.TransportError:
            return time.sleep(0.01)
        self.checks.append(check)
        self.next = next(self.writes)


def test_no_acknowledged_write_is_lost_or_doubled_when_the_server_is_killed(folder):
    writers, chance = [Writer(name) for name in "abc"], random.Random(0)
    for turn in range(KILLS):
        with serving(folder, "--writable", workers=1 + (turn % 3 == 2)) as server, server.client() as client:
            done, deadline = [len(writer.checks) for writer in writers], time.monotonic() + 120
            with repeating(*(lambda writer=writer: writer.send(client) for writer in writers)):
                while any(len(writer.checks) < count + 2 for writer, count in zip(writers, done, strict=True)):
                    assert time.monotonic() < deadline, server.log
                    ask(client, "recommend", user="u1")
                time.sleep(chance.random() / 2)
                server.kill()
        model = thawrec.load(folder)
        assert all(check(model) for writer in writers for check in writer.checks)
    print(f"{KILLS} kills, {sum(len(writer.checks) for writer in writers)} acknowledged writes, none lost")
