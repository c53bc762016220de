import asyncio
import inspect

import httpx
import pytest
from server.running import ask, ids, refusal

import thawrec
from thawrec.ranking.request import ListOptions
from thawrec.server.operations import OPERATIONS

EVENTS = [{"item": "b1", "time": "2026-02-01"}, {"item": "f2", "domain": "films", "weight": 3}, ["books", "b9"]]


@pytest.fixture(scope="module")
def model(saved):
    return thawrec.load(saved)


def as_rows(rows, *without):
    return [{name: value for name, value in row._asdict().items() if name not in without} for row in rows]


@pytest.mark.parametrize(
    ("route", "arguments"),
    [
        ("recommend", {}),
        ("recommend", {"user": "u17", "domain": "books", "k": 10}),
        ("recommend", {"user": "u600", "domain": "books", "new_only": True}),
        ("recommend", {"user": "a stranger/../?#", "k": 3, "offset": 4}),
        ("recommend", {"user": "u2", "k": 1000}),
        ("recommend", {"history": EVENTS, "exclude": ["b17"], "explain": True}),
        ("recommend", {"user": "u3", "history": ["b3"], "where": {"in_stock": True, "price": {"<": 20}}}),
        ("recommend", {"user": "u3", "where": ["genre=crime"], "cap": {"author": 1}, "new_slots": 2}),
        ("recommend", {"user": "u3", "allow": ["b1", "f1"], "domain": ["books", "films"]}),
        ("recommend", {"user": "u3", "max_age": "30d", "now": "2026-04-01"}),
        ("rank", {"user": "u4", "items": ["b1", "f7", "b420"], "explain": True}),
        ("similar", {"items": "b3"}),
        ("similar", {"items": ["b3", {"item": "f3", "domain": "films"}], "by": "text", "k": 4}),
        ("search", {"text": "a murder in a locked room"}),
        ("search", {"text": "dragon", "user": "u5", "personal": 0.9, "domain": "films"}),
    ],
)
def test_lists_are_those_of_python(reader, model, route, arguments):
    expected = as_rows(getattr(model, route)(**arguments), "user")
    assert expected and ask(reader, route, **arguments) == {"items": expected}


def test_requests_that_arrive_together_each_get_their_own_answer(reader, monkeypatch):
    options = [{}, {"k": 3, "domain": "films"}, {"where": "price<9"}, {"domain": "unknown"}]
    bodies = [{"user": user, **own} for user in ("stranger", 7, "u1", *(f"u{n}" for n in range(70))) for own in options]
    alone = [reader.post("/v1/recommend", json=body).json() for body in bodies]
    sizes, many = [], thawrec.Recommender.recommend_batches

    def counting(self, users, **options):
        sizes.append(len(users))
        return many(self, users, **options)

    async def together():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(reader.app), base_url="http://localhost") as client:
            return await asyncio.gather(*(client.post("/v1/recommend", json=body) for body in bodies))

    monkeypatch.setattr(thawrec.Recommender, "recommend_batches", counting)
    assert [response.json() for response in reader.portal.call(together)] == alone
    assert len(sizes) == 2 * len(options) and max(sizes) <= 64


def test_a_batch_has_a_list_for_each_user_in_order(reader):
    users = ["u9", "stranger", "u1", "u9", 7]
    singles = [{"user": str(user), **ask(reader, "recommend", user=user, k=3)} for user in users]
    assert ask(reader, "recommend_many", users=users, k=3) == {"lists": singles}
    assert ask(reader, "recommend_many", users=["u1"], allow=[]) == {"lists": [{"user": "u1", "items": []}]}
    assert ask(reader, "recommend_many", users=[]) == {"lists": []}


@pytest.mark.parametrize("arguments", [{"item": "b401", "explain": True}, {"text": "bread baked at home", "k": 3}])
def test_audiences_are_those_of_python(reader, model, arguments):
    expected = as_rows(model.audience(**arguments), "item", "domain")
    assert expected and ask(reader, "audience", **arguments) == {"users": expected}


def test_explanations_are_those_of_python(reader, model):
    item = model.recommend("u1").items[0]
    expected, answer = model.explain("u1", item), ask(reader, "explain", user="u1", item=item)
    assert expected.reasons and answer["reasons"] == as_rows(expected.reasons)
    assert (answer["score"], answer["basis"]) == (expected.score, expected.basis)


def test_unknown_items_of_a_history_are_named(reader):
    answer = ask(reader, "recommend", history=["b1", "gone"])
    assert (answer["skipped"], ids(answer)) == (["gone"], ids(ask(reader, "recommend", history=["b1"])))


def test_bodies_have_every_argument_of_the_python_methods():
    for operation in OPERATIONS[:7]:
        names = set(inspect.signature(getattr(thawrec.Recommender, operation.function.__name__)).parameters)
        names |= ListOptions.__annotations__.keys() if "options" in names else set()
        assert set(operation.body.__struct_fields__) == names - {"self", "options", "threads", "ray"}


def test_what_the_page_looks_up(reader, model):
    answer = ask(reader, "history", user="u1", k=3)
    assert [event["item"] for event in answer["events"]] == model.history("u1")["item"][-3:].to_list()
    assert answer["total"] == len(model.history("u1"))
    assert sorted(ask(reader, "users", text="u60")["users"]) == ["u60", "u600"]
    (described,) = ask(reader, "describe", items=["f2"])["items"]
    assert (described["title"], described["columns"]["genre"]) == (model.titles("f2")[0], "crime")
    assert reader.get("/v1/info").json()["users"] == 600


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("recommend", {"usr": "u1"}, "usr"),
        ("recommend", {"domain": "book"}, "Did you mean 'books'"),
        ("recommend", {"k": 0}, "$.k"),
        ("recommend", {"k": 1001}, "1000"),
        ("recommend", {"history": ["b1"] * 5001}, "5000"),
        ("recommend", {"where": {"colour": "red"}}, "colour"),
        ("recommend_many", {}, "users"),
        ("recommend_many", {"users": ["u1"] * 1001}, "1000"),
        ("recommend_many", {"users": ["u1"] * 1000, "k": 101}, "100,000"),
        ("recommend_many", {"users": ["u1"] * 101, "explain": True}, "1,000"),
        ("search", {"text": "a" * 20_001}, "20000"),
        ("similar", {"items": "nothing"}, "Unknown item"),
        ("audience", {}, "either"),
    ],
)
def test_a_bad_request_is_told_why(reader, route, body, words):
    response = reader.post(f"/v1/{route}", json=body)
    assert refusal(response) == 422 and words in response.json()["detail"]


def test_a_fault_is_logged_without_what_the_user_sent(reader, monkeypatch, caplog):
    monkeypatch.setattr(thawrec.Recommender, "recommend", lambda self, user: {}[user])
    response = reader.post("/v1/recommend", json={"user": "private-id"})
    assert refusal(response) == 500
    assert "KeyError" in caplog.text and "private-id" not in caplog.text + response.text
