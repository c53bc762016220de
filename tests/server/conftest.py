import shutil

import pytest
from fastapi.testclient import TestClient
from server.running import fit_shop, shop

from thawrec.server.app import create_app


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """The shop's model, which no test may change."""
    model, folder = fit_shop(), tmp_path_factory.mktemp("server") / "model"
    model.add_items(shop()["new_books.csv"], "books")
    model.save(folder)
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "model")


@pytest.fixture(scope="session")
def reader(saved):
    with TestClient(create_app(saved), "http://localhost") as client:
        yield client


@pytest.fixture
def writer(folder):
    with TestClient(create_app(folder, writable=True), "http://localhost") as client:
        yield client
