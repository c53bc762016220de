"""The two models as users meet them: through a Recommender, its folder and the command line."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from papers.planted import TOPICS, shop, topics
from typer.testing import CliRunner

import thawrec
from thawrec import papers
from thawrec.cli import app
from thawrec.errors import InputError
from thawrec.models import training
from thawrec.models.ter.unlabelled import read_unlabelled
from thawrec.models.tmh import fitting

VARIANTS = {
    "TER MoV, thawrec's settings": {"model": "ter", "epochs": 3},
    "TER CNN, published settings": {"model": "ter", "published": True, "text_model": "cnn"},
    "TER+ MoV with paragraph vectors, thawrec's settings": {"model": "ter", "h2": "paragraphs", "epochs": 3},
    "TMH, thawrec's settings": {"model": "tmh", "target": "books", "epochs": 2},
    "TMH, published settings but epochs=12, rate=0.02": {
        "model": "tmh", "target": "books", "published": True, "rate": 0.02, "epochs": 12,
    },
}  # fmt: skip
TER, PUBLISHED_TER, _, TMH, PUBLISHED_TMH = VARIANTS.values()
BOOKS = [f"b{n}" for n in range(120)]
NEW = pl.DataFrame(
    {"item": [f"b{120 + n}" for n in range(12)], "title": [f"t{n % 6}w0 t{n % 6}w{1 + n // 6}" for n in range(12)]}
)


def half_in_art():
    logs, tables = shop()
    return logs | {"art": logs["art"].head(len(logs["art"]) // 2)}, tables


def fit(options, data=None, **more):
    return thawrec.fit(*(data or half_in_art()), **{"encoder": "none", "threads": 1} | options | more)


def rows(found):
    return [(row.item, row.score) for row in found]


def share_of_topic(found, topic):
    return (topics(found.items) == topic).mean()


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_names_itself_folds_in_and_survives_saving(variant, tmp_path):
    model = fit(VARIANTS[variant])
    assert model.info()["variant"] == variant
    model.add_items(NEW, "books")
    model.add_interactions([{"user": "late", "item": item} for item in ("b3", "b9", "b15")], "books")
    assert share_of_topic(model.recommend("late", domain="books"), 3) >= 0.8
    assert share_of_topic(model.recommend(history=["b122", "b128"], domain="books"), 2) >= 0.8
    assert set(model.recommend("u4", domain="books", new_only=True, k=2).items) == {"b124", "b130"}

    users = ["u0", "late", "u7"]
    together = rows(model.recommend_many(users, domain="books"))
    assert together == [row for user in users for row in rows(model.recommend(user, domain="books"))]
    model.save(tmp_path / "model")
    assert rows(thawrec.load(tmp_path / "model").recommend_many(users, domain="books")) == together


def test_serving_imports_neither_torch_nor_gensim(tmp_path):
    for number, options in enumerate(list(VARIANTS.values())[2:4]):
        fit(options).save(tmp_path / str(number))
    script = f"""
import sys, thawrec, thawrec.papers
for number in "01":
    model = thawrec.load({str(tmp_path)!r} + "/" + number)
    model.add_items([dict(item="b999", title="t1w1")], "books")
    assert len(model.recommend("u1")) == 10
assert not {{"torch", "gensim"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("options", [TER, PUBLISHED_TER, TMH, PUBLISHED_TMH])
def test_later_events_weights_and_texts_move_the_scores(options):
    model = fit(options)
    history = [{"item": "b1", "weight": 30}, {"item": "b2", "weight": 0.05}]
    assert share_of_topic(model.recommend(history=history, domain="books"), 1) >= 0.7
    history[0]["weight"], history[1]["weight"] = 0.05, 30
    assert share_of_topic(model.recommend(history=history, domain="books"), 2) >= 0.7

    before = model.score_matrix(["u0", "u1"], BOOKS, "books")
    model.add_items([{"item": "b0", "title": "t1w0 t1w1 t1w2"}], "books")
    model.add_interactions([{"user": "u0", "item": f"b{5 + 6 * n}", "weight": 9} for n in range(10)], "books")
    after = model.score_matrix(["u0", "u1"], BOOKS, "books")
    assert after[1, 0] > before[1, 0]
    assert after[0, 65::6].mean() > before[0, 65::6].mean() + 1


def test_tmh_fades_older_likes_only_where_the_log_has_an_order():
    logs, tables = half_in_art()
    timed = {domain: log.with_columns(time=pl.int_range(pl.len())) for domain, log in logs.items()}, tables
    history, strengths = ["b1", "a1", "b2", "a2", "b3"], [3**-0.5, 2**-0.5, 2**-0.5, 1, 1]
    weighed = [{"item": item, "weight": 2**strength - 1} for item, strength in zip(history, strengths, strict=True)]
    model = fit(TMH, timed)
    faded = model.rank(None, BOOKS, history=history)
    model.scorer.fitted["fades"][0] = False
    assert dict(rows(faded)) == pytest.approx(dict(rows(model.rank(None, BOOKS, history=weighed))), abs=1e-4)
    for model in (fit(TMH), fit(PUBLISHED_TMH, timed)):
        forward, backward = (dict(rows(model.rank(None, BOOKS, history=order))) for order in (history, history[::-1]))
        assert forward == pytest.approx(backward, abs=1e-3)


@pytest.mark.parametrize("options", [PUBLISHED_TER, PUBLISHED_TMH])
def test_forgetting_erases_a_trained_user_vector(options, tmp_path):
    model = fit(options)
    model.save(tmp_path / "model")
    own = model.scorer.added_arrays()["users.own"][model.users.index("u7")].tobytes()

    def on_disk():
        return any(own in file.read_bytes() for file in (tmp_path / "model").rglob("*.safetensors"))

    assert on_disk()
    thawrec.load(tmp_path / "model", live=True).forget_user("u7")
    assert not on_disk()


def test_exported_vectors_give_the_scores(tmp_path):
    model = fit(TER)
    model.add_items(NEW, "books")
    model.hide_items(["b5"])
    model.forget_user("u3")
    model.save(tmp_path / "model")
    for kind, read in {"parquet": pl.read_parquet, "jsonl": pl.read_ndjson}.items():
        arguments = ["export", str(tmp_path / "model"), "--out", str(tmp_path / "out"), "--format", kind]
        assert "251 vectors" in CliRunner().invoke(app, arguments, catch_exceptions=False).output
        items, users = (read(tmp_path / "out" / f"{name}_vectors.{kind}") for name in ("item", "user"))
        assert "b5" not in items["item"]
        assert users["user"].to_list() == model.users
        products = np.array(users["vector"].to_list()) @ np.array(items["vector"].to_list()).T
        np.testing.assert_allclose(products, model.score_matrix(model.users, items["item"].to_list()), atol=1e-4)
    best = model.recommend(history=["b1", "a2"])[0]
    vector = papers.item_vectors(model).filter(item=best.item)["vector"].to_numpy()[0]
    assert papers.history_vector(model, ["b1", "a2"]) @ vector == pytest.approx(best.score, abs=1e-4)
    assert papers.user_vectors(model, ["nobody", "u1"])["user"].to_list() == ["u1"]
    assert papers.user_vectors(model, []).is_empty()


def test_attention_goes_to_the_source_item_that_is_like_the_candidate():
    model = fit(TMH)
    model.add_items([{"item": "b999", "title": "t2w0 filler1 t2w0 unheard"}], "books")
    words, sources = papers.attention(model, item="b999", history=["a0", "a1", "a2", "a3", "b4"])
    assert sources.row(0)[:2] == ("art", "a2")
    assert (set(words["word"]), len(sources)) == ({"t2w0", "filler1"}, 4)
    assert [words["weight"].sum(), sources["weight"].sum()] == pytest.approx([1, 1])
    assert papers.attention(model, item="b1", history=["b4"]).sources.is_empty()


@pytest.mark.parametrize("options", [TMH, PUBLISHED_TMH])
def test_continued_training_learns_what_no_text_tells_and_is_saved(options, tmp_path):
    """Readers of topic 0, old and new, take to a book that reads like topic 1."""
    model, folder = fit(options), tmp_path / "model"
    model.add_items([{"item": "b999", "title": "t1w0 t1w1"}], "books")
    model.save(folder)
    fans = [f"u{n}" for n in range(60, 240, TOPICS)]
    events = [{"user": user, "item": "b999"} for user in fans] + [{"user": "late", "item": "b0"}]
    pl.DataFrame(events).write_csv(tmp_path / "events.csv")

    def lead(model):
        scores = model.score_matrix([f"u{n}" for n in range(60)], ["b999"])[:, 0]
        return scores[::TOPICS].mean() - scores[1::TOPICS].mean()

    model.add_interactions(events, "books")
    arguments = ["train", str(folder), "--interactions", f"books={tmp_path / 'events.csv'}", "--epochs", "20"]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    trained = thawrec.load(folder)
    assert lead(trained) > lead(model) + 2
    assert trained.history("u60").equals(model.history("u60"))
    assert share_of_topic(trained.recommend("u3"), 3) >= 0.8
    papers.continue_training(trained)
    trained.save(folder)
    assert rows(thawrec.load(folder).recommend_many(["u0", "late"])) == rows(trained.recommend_many(["u0", "late"]))


def test_training_on_source_events_alone_keeps_the_weights(capsys):
    model = fit(TMH)
    before = rows(model.recommend("u1"))
    papers.continue_training(model, [{"user": "u0", "item": "a1"}], "art")
    assert "weights stay" in capsys.readouterr().err
    assert rows(model.recommend("u1")) == before
    assert "a1" in model.history("u0")["item"]


def reviewed(users=60):
    """Every review of user uN says `byuN`. So does an item that nobody likes, since a word needs two sources."""
    logs, tables = shop(users=users, items=120, books=4)
    glossary = pl.DataFrame({"item": ["glossary"], "title": [" ".join(f"byu{user}" for user in range(users))]})
    tables = tables | {"books": pl.concat([tables["books"], glossary], how="diagonal")}
    return logs | {"books": logs["books"].with_columns(review="by" + pl.col("user"))}, tables


def authors(model, user, item):
    return {word[2:] for word in papers.attention(model, user, item).words["word"] if word.startswith("by")}


def test_a_document_has_other_users_reviews_and_never_the_pairs_own(tmp_path):
    data = reviewed()
    model = fit(TMH, data, review_column={"books": "review"})
    log = data[0]["books"]
    for user, item, _ in log.head(30).iter_rows():
        assert authors(model, user, item) == set(log.filter(item=item)["user"]) - {user}

    user, item, _ = log.row(0)
    everyone = authors(model, "u1", item)
    model.add_items([{"item": item, "title": "t3w3"}], "books")
    papers.continue_training(model, [{"user": "u2", "item": item, "review": "byu2"}], "books")
    assert authors(model, "u1", item) == everyone | {"u2"}
    assert authors(model, "u2", item) == everyone
    model.forget_user(user)
    model.save(tmp_path / "model")
    assert authors(thawrec.load(tmp_path / "model"), "u2", item) == everyone - {user}


def test_a_pairs_own_review_changes_neither_its_training_logit_nor_its_score(monkeypatch):
    from thawrec.models.tmh.network import TmhNetwork

    calls, train = [], fitting.train_tmh
    monkeypatch.setattr(fitting, "train_tmh", lambda *arguments: calls.append(arguments) or train(*arguments))
    model = fit(PUBLISHED_TMH, reviewed(), review_column={"books": "review"}, words=4)
    assert model.users[59] == "u9"
    weights, pages, lessons, _, settings, _ = calls[0]
    examples, likes = lessons()[0]
    batch = examples.batch(likes[examples.owners[likes] == 59, None], 1, np.random.default_rng(0))
    without = pages.where(pages.values[:, 1] != 59)
    assert len(without.values) < len(pages.values)
    assert TmhNetwork(weights, pages, settings)(batch)[0].equal(TmhNetwork(weights, without, settings)(batch)[0])

    items = model.history("u9").filter(domain="books")["item"].to_list()
    before = model.score_matrix(["u9", "u1"], items)
    pool = model.scorer._documents.pool
    pool[pool[:, 1] == 59, 0] = 0
    assert (model.score_matrix(["u9", "u1"], items) == before).all(axis=1).tolist() == [True, False]


def test_validation_rows_reach_neither_the_documents_nor_the_warm_start(monkeypatch):
    monkeypatch.setattr(fitting, "VALIDATION_LIKES", (5, 5))
    seen, warm, train = {}, fitting.warm_vectors, fitting.train_tmh
    monkeypatch.setattr(fitting, "warm_vectors", lambda likes, *rest: warm(seen.setdefault("likes", likes), *rest))
    monkeypatch.setattr(fitting, "train_tmh", lambda *arguments: train(*seen.setdefault("train", arguments)))
    fit(TMH, reviewed(), review_column={"books": "review"})
    _, pages, lessons, ((examples, held),), *_ = seen["train"]
    pairs = set(zip(examples.owners[held], examples.histories.items[held], strict=True))
    assert len(pairs) == 5
    assert not pairs & set(zip(seen["likes"].user, seen["likes"].item, strict=True))
    assert not pairs & set(zip(pages.values[:, 1], pages.owners, strict=True))
    assert not set(held) & {*lessons()[0][1], *examples.profiles.values}


def test_training_stops_and_goes_back_to_its_best_epoch(monkeypatch):
    from thawrec.models.tmh import training

    monkeypatch.setattr(fitting, "VALIDATION_LIKES", (5, 5))
    qualities, stages = iter([1, 3, 2, 2, 9]), []
    monkeypatch.setattr(training, "_quality", lambda network, _: stages.append(network.arrays()) or next(qualities))
    model = fit(TMH, epochs=9)
    assert len(stages) == 4
    assert np.array_equal(model.scorer.fitted["weights.h"], stages[1]["h"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit(TMH).recommend("u1", domain="art"), "only its target domain, 'books'"),
        (lambda: fit(PUBLISHED_TMH, target=None), "Set target to one of: art, books"),
        (lambda: fit(TER, unlabelled="more.txt"), "needs h2=paragraphs"),
        (lambda: fit(TER, h2="paragraphs", unlabelled="absent.txt"), "no file"),
        (lambda: fit(TER, h2="paragraphs", pretrained=False), "needs pretrained=true"),
        (lambda: fit(TER, text_model="rnn"), "Valid: cnn, mov"),
        (lambda: papers.item_vectors(fit({"model": "content"})), "model=ter, and this is content"),
        (lambda: papers.continue_training(fit(TER)), "model=tmh, and this is ter"),
        (lambda: papers.attention(fit(TMH), "nobody", "b1"), "likes no known item"),
    ],
)
def test_clear_errors(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(("line", "encoding"), [("floracraft styrofoam猫", "utf-8"), ("Niño book", "cp1252")])
def test_unlabelled_text_is_decoded_as_tables_are(line, encoding, tmp_path):
    (tmp_path / "more.txt").write_text(f"red maps\n{line}\n", encoding)
    assert read_unlabelled(str(tmp_path / "more.txt")).to_list() == ["red maps", line]


def test_a_model_from_a_gpu_trains_on_without_one(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(training, "has_gpu", lambda device: False)
        model = fit(PUBLISHED_TMH, epochs=1, device="cuda")
    before = model.score_matrix(["u0"], BOOKS)
    papers.continue_training(model, epochs=1)
    assert not np.allclose(model.score_matrix(["u0"], BOOKS), before)
