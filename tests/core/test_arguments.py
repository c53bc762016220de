"""Arguments in the forms that a user has at hand: tables, results, NumPy values and gaps."""

import io
import uuid
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from core import shop
from core.shop import HOUR, START

import thawrec
from thawrec.data.ids import as_id
from thawrec.data.options import DataOptions
from thawrec.data.times import as_time

BOOKS = shop.tables()[0]["books"]


@pytest.fixture(scope="module")
def rec():
    return shop.fit()


@pytest.mark.parametrize(
    "value",
    [
        *("half \udcff", float("inf"), -np.float32("inf"), Decimal("Infinity"), Decimal("NaN"), pd.NA, pd.NaT),
        *(np.True_, pd.Series(["u1", "u2"]), pa.table({"user": ["u1"]}), range(2), object(), pa.scalar(None)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_no_id_is_refused(rec, value):
    with pytest.raises(thawrec.InputError, match=r"An id is text or a number|not valid Unicode"):
        rec.recommend(value)


def test_other_objects_are_their_text():
    assert [as_id(uuid.UUID(int=1)), as_id(pa.scalar(17.0))] == ["00000000-0000-0000-0000-000000000001", "17"]


@pytest.mark.parametrize("form", [pa.table, pd.DataFrame, pl.DataFrame, lambda table: pl.DataFrame(table).to_dicts()])
@pytest.mark.parametrize("column", ["user", "Customer ID", "id"])
def test_users_may_come_as_a_table(form, column):
    rec, table = shop.fit(), form({column: ["u2", "u1", "u2"], "mail": ["x", "y", "z"]})
    assert rec.recommend_many(table) == rec.recommend_many(["u2", "u1"])
    assert set(rec.audience("b250", users=table).users) == {"u1", "u2"}
    assert rec.forget_user(table) == 2


def test_results_may_come_back_as_items(rec):
    first = rec.recommend("u1", k=5)
    assert rec.recommend("u1", k=5, exclude=first).items == rec.recommend("u1").items[5:]
    assert rec.rank("u2", first[:3]) == rec.rank("u2", first.items[:3])
    assert rec.similar(first[0]) == rec.similar(first.items[0])
    assert rec.rank("u1", ("books", "nope")).skipped == ["nope"]


def test_gaps_in_a_history_are_as_if_left_out(rec):
    gaps = [{"item": "b1", "time": pd.NaT, "type": pd.NA, "rating": pd.NA}, {"item": "b2", "time": np.nan}]
    assert rec.recommend(history=gaps) == rec.recommend(history=["b1", "b2"])


def test_events_that_differ_only_in_time_keep_their_own_cooldowns():
    rec = shop.fit(seen={"view": timedelta(hours=2)})
    history = [{"item": f"b{hours}", "type": "view", "time": START + hours * HOUR} for hours in (1, 5)]
    assert rec.recommend(history=history, allow=["b1", "b5"], now=START + 6 * HOUR).items == ["b1"]


@pytest.mark.parametrize(
    ("value", "unit"),
    [(1700000000.25, None), (np.int64(1700000000250), None), (1700000000250000.0, None), (1700000000250, "ms")],
)
def test_epochs_in_any_unit_are_exact(value, unit):
    assert as_time(value, DataOptions(time_unit=unit), True) == 1_700_000_000_250_000_000


def test_filters_read_flags_and_times_as_the_tables_do():
    days = [datetime(2024, 1, 20), datetime(2024, 2, 5), datetime(9999, 12, 31)]
    catalogue = pl.DataFrame({"item": ["b1", "b2", "b3"], "title": list("xyz"), "stock": [1, 0, 1], "until": days})
    rec = shop.fit(BOOKS.filter(pl.col("item").is_in(["b1", "b2"])), catalogue, date_order="mdy")

    def passing(where):
        return sorted(rec.recommend(where=where).items)

    assert passing("stock=true") == passing("title<>y") == ["b1", "b3"]
    for february in (1706745600, 1706745600000, "1706745600000", "02/01/2024", np.datetime64("2024-02-01")):
        assert passing({"until": {">": february}}) == ["b2", "b3"]
    assert passing("until=9999-12-31") == ["b3"]
    rec.add_items({"item": "b1", "stock": False})
    assert rec.item_table()["stock"].dtype == pl.Int64 and passing("stock=False") == ["b1", "b2"]


@pytest.mark.parametrize("where", [pl.col("price") < 3, pd.Series([True, False])], ids=["polars", "pandas"])
def test_a_data_frames_own_filter_is_refused(rec, where):
    with pytest.raises(thawrec.InputError, match="Can't read the filter"):
        rec.recommend(where=where)


def test_rows_of_known_items_need_no_domain_where_ids_tell():
    rec = shop.fit()
    rec.add_interactions([{"user": "new", "item": "f1"}, {"user": "new", "item": "b2"}])
    assert sorted(rec.history("new").select("domain", "item").rows()) == [("books", "b2"), ("films", "f1")]
    rec.add_items([{"item": "f1", "price": 99}, {"item": "b2", "price": 99}])
    assert sorted(rec.recommend(where={"price": 99}).items) == ["b2", "f1"]
    with pytest.raises(thawrec.InputError, match=r"row 2: 'x' .*Name the domain.*books, films"):
        rec.add_items([{"item": "b2", "price": 1}, {"item": "x", "price": 1}])
    rec.add_items({"item": "b1", "title": "a film"}, domain="films")
    with pytest.raises(thawrec.InputError, match="Name the domain"):  # it may be one more film
        rec.add_items({"item": "b2", "title": "another film"})


def test_new_items_without_text_get_a_note():
    rec = shop.fit()
    rows = [{"item": "b1", "price": 1}, {"item": "x", "name": "rocket"}, {"item": "y", "title": "rocket"}]
    assert rec.read(rows, domain="books").notes == ("New items without text: 'x'. It is read from 'title'.",)


def test_options_may_be_numpy_values():
    options = {"seed": np.int64(3), "text": pd.Index(["title"]), "weights": {"view": np.float64(2)}}
    fitted = shop.fit(**options).state.recipe
    assert (fitted.options.seed, fitted.data.text, fitted.data.weights) == (3, ["title"], {"view": 2})


def test_an_open_file_is_refused_as_such():
    with pytest.raises(thawrec.InputError, match="from an open file"):
        thawrec.fit(io.StringIO("user,item\nu,i\n"))


def test_evaluate_takes_a_result_as_lists_and_a_metric_at_any_cutoff():
    train, test = BOOKS.filter(pl.col("time") < START + 400 * HOUR), BOOKS.filter(pl.col("time") >= START + 400 * HOUR)
    lists = shop.fit(train, None, "popular").recommend_many()
    options = {"models": "popular", "encoder": "none", "metric": "recall@5", "k": np.array([10]), "test": test}
    result = thawrec.evaluate(train, lists={"as is": lists, "table": lists.to_polars()}, **options)
    assert result.score("as is", "recall@5") == result.score("table", "recall@5") > 0


def test_evaluate_refuses_a_test_of_other_items_and_a_fitted_model(rec):
    with pytest.raises(thawrec.InputError, match=r"No item id in the test.*'xb"):
        thawrec.evaluate(BOOKS, test=BOOKS.with_columns(item="x" + pl.col("item")), models="popular")
    with pytest.raises(thawrec.InputError, match="A model is a name"):
        thawrec.evaluate(BOOKS, models=[rec])


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    shop.fit().save("~/model")
    assert thawrec.load("~/model").domains == ["books", "films"]
    thawrec.evaluate(BOOKS, models="popular", encoder="none", export="~/split").to_json("~/report.json")
    assert all((tmp_path / name).exists() for name in ("model", "split", "report.json"))


def test_a_pandas_update_with_gaps_keeps_long_codes_exact():
    rec = shop.fit(BOOKS, pl.DataFrame({"item": ["b1", "b2", "b3"], "title": "x", "code": [2**53 + 1, 2, 3]}))
    rec.add_items(pd.DataFrame({"item": ["b2", "b3"], "code": [7, np.nan]}))
    assert rec.item_table(["b1", "b2", "b3"])["code"].to_list() == [2**53 + 1, 7, 3]
    rec.add_items({"item": "b2", "code": 0.5})
    assert rec.item_table("b2")["code"].to_list() == [0.5]


def test_a_placeholder_parent_does_not_pool_the_catalogue():
    catalogue = shop.items("b", range(240)).with_columns(parent=pl.int_range(240) // 3)
    assert len(shop.fit(BOOKS, catalogue, group="parent").recommend(k=99)) == 80
    with pytest.raises(thawrec.InputError, match="123 items have '0' in the group column"):
        shop.fit(BOOKS, catalogue.with_columns(pl.col("parent") * (pl.col("parent") > 40)), group="parent")
