"""A real Ray cluster of two nodes, on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time

import numpy as np
import polars as pl
import pytest
from core import shop

import thawrec
from thawrec.generated import write_task
from thawrec.parallel import joined, map_parts, sending
from thawrec.ranking import batches

OFFLINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this makes loopback the nodes' address
    "RAY_AUTH_MODE": "disabled",
}
QUICK_DEATHS = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 200, "task_retry_delay_ms": 300}


@pytest.fixture(scope="module")
def offline():
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(prefix="ray") as folder:
        for name, value in (OFFLINE | {"RAY_TMPDIR": folder}).items():
            patch.setenv(name, value)
        patch.delenv("RAY_ADDRESS", raising=False)
        from ray._private import node, services

        assert services.get_node_ip_address() == "127.0.0.1"
        # That process asks the clouds' metadata addresses where it runs, even with reports and the dashboard off.
        patch.setattr(node.Node, "start_api_server", lambda *arguments, **options: None)
        yield


@pytest.fixture(scope="module")
def cluster(offline):
    import ray
    from ray.cluster_utils import Cluster

    nodes = Cluster(enable_token_auth=False)
    try:
        nodes.add_node(include_dashboard=False, no_monitor=True, _system_config=QUICK_DEATHS)
        nodes.add_node()
        yield nodes
    finally:
        ray.shutdown()
        nodes.shutdown()


@pytest.fixture(scope="module")
def address(cluster):
    """Joined once for all tests, since each connection gets new workers."""
    with joined(cluster.address):
        yield cluster.address


def test_parts_come_in_order_from_both_nodes_although_a_worker_dies(address, tmp_path):
    def work(numbers, part):
        import ray

        if part == 20 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        if part == 40 and not (tmp_path / "failed").exists():
            (tmp_path / "failed").touch()
            raise ConnectionError
        time.sleep(0.05)
        return ray.get_runtime_context().get_node_id(), numbers.flags.writeable, numbers[part::60] * 2

    numbers = np.arange(600_000)
    with sending(address):
        nodes, writable, doubled = zip(*map_parts(work, numbers, list(range(60)), 1), strict=True)
    assert (tmp_path / "died").exists() and len(set(nodes)) == 2
    assert all(writable) and doubled[0].flags.writeable
    assert np.array_equal(np.stack(doubled).T.ravel(), numbers * 2)


def test_errors_on_a_worker_arrive_as_plain_messages(address):
    def work(error, part):
        raise error

    with sending(address):
        with pytest.raises(thawrec.InputError, match=r"^No such thing\.$"):
            list(map_parts(work, thawrec.InputError("No such thing."), [1, 2], 1))
        with pytest.raises(thawrec.ThawrecError, match=r"on the Ray cluster: .*MemoryError"):
            list(map_parts(work, MemoryError(), [1, 2], 1))


def test_a_fit_gives_the_model_of_one_machine(address, tmp_path, monkeypatch):
    from thawrec import cluster

    sent, send = [], cluster.map_cluster
    monkeypatch.setattr(cluster, "map_cluster", lambda work, *rest: sent.append(work.__module__) or send(work, *rest))
    write_task(tmp_path, 1200, 6000, ["books"], width=1)
    tables, models = [tmp_path / f"books.{kind}.parquet" for kind in ("interactions", "items")], []
    for ray in (address, None):
        monkeypatch.setenv("THAWREC_CACHE", str(tmp_path / f"cache-{len(models)}"))
        models.append(thawrec.fit(*tables, text="title", preset="fast", ranker_steps=20, threads=1, ray=ray))
    assert {"thawrec.text.encoders", "thawrec.models.thaw.anchors"} <= set(sent)
    assert models[0].info()["options"] == models[1].info()["options"]
    np.testing.assert_equal(*((model.scorer.fitted, model.state.items.corpus.fitted) for model in models))


def test_lists_are_those_of_one_machine_although_a_node_dies(cluster, address, monkeypatch):
    monkeypatch.setattr(batches, "CANDIDATES_PER_BLOCK", 300)
    model = shop.fit(model="thaw", preset="fast", epochs=0, encoder=shop.Hashing())
    model.add_items(shop.items("b", range(260, 270)), domain="books")
    model.add_interactions([{"user": "late", "item": "b261"}, {"user": "u3", "item": "b262"}], domain="books")
    model.hide_items(["b4"])
    model.forget_user("u5")
    options = {"where": "price<25", "cap": {"author": 3}, "explain": True}
    users = ["nobody", *model.users[::7]]
    assert model.recommend_many(users, ray=address, **options) == model.recommend_many(users, **options)

    expected, lists = model.recommend_many().to_polars(), model.recommend_batches(ray=address)
    first = [next(lists), next(lists)]
    cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
    model.hide_items(["b8"])  # too late for this batch
    assert pl.concat(part.to_polars() for part in [*first, *lists]).equals(expected)


def test_a_wrong_address_is_refused_before_any_data_is_read(offline):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for wrong, message in [(f"127.0.0.1:{closed.getsockname()[1]}", "Can't join"), ("local", "HOST:PORT")]:
            arguments = ["fit", "--interactions", "absent.csv", "--out", "absent", "--ray", wrong]
            script = f"import sys, thawrec.cli; sys.argv[1:] = {arguments}; thawrec.cli.main()"
            run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
            assert run.returncode and message in run.stderr and "Traceback" not in run.stderr


def test_plain_use_never_imports_ray():
    script = """
import sys, thawrec.cli.fit
model = thawrec.fit([{"user": "a", "item": "x"}, {"user": "b", "item": "y"}], model="popular")
assert len(model.recommend_many()) == 2 and "ray" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
