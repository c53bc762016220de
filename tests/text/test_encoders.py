import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from thaw.small_shop import WordSums, shop_dataset

import thawrec
from thawrec import generated
from thawrec.arrays import unit
from thawrec.data.tables import TEXT
from thawrec.errors import ThawrecError
from thawrec.text import encoders
from thawrec.text.blend import word_share
from thawrec.text.cache import encode
from thawrec.text.corpus import Corpus
from thawrec.text.encoders import named_encoder, readable
from thawrec.text.vocabulary import Vocabulary


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ({}, "minilm"),
        ({"preset": "best"}, "mpnet"),
        ({"preset": "best", "encoder": "minilm"}, "minilm"),
        ({"preset": "best", "model": "content"}, "minilm"),
        ({"preset": "best", "encoder": None}, "none"),
        ({"preset": "best", "vector_column": "vector"}, "none"),
    ],
)
def test_a_preset_chooses_the_encoder_unless_the_user_does(tmp_path, given, name):
    titles = {"bread": "Baking bread at home", "drill": "A cordless drill", "stars": "Telescopes for beginners"}
    items = [{"item": item, "title": title, "vector": [1.0, len(title)]} for item, title in titles.items()]
    log = [{"user": item, "item": item} for item in titles]
    thawrec.fit(log, pl.DataFrame(items).drop(["vector"] * ("vector_column" not in given)), **given).save(tmp_path)
    rec = thawrec.load(tmp_path)
    assert rec.state.recipe.options.encoder == name
    if name != "none":
        assert rec.search("astronomy", k=1).items == ["stars"]


def test_a_model_that_cannot_be_downloaded_is_an_error_with_ways_on(monkeypatch):
    def offline(*_):
        raise OSError("no connection")

    encoders._remembered.cache_clear()
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    items = pl.DataFrame({"item": ["a"], "title": ["A text that no other test has cached"]})
    with pytest.raises(ThawrecError, match=r"(?s)no connection.*vector_column.*encoder=none"):
        thawrec.fit(pl.DataFrame({"user": ["u"], "item": ["a"]}), items, text="title")


class Counting(WordSums):
    def __init__(self, name):
        self.name, self.seen = name, []

    def encode(self, texts):
        self.seen += texts
        return super().encode(texts)


def test_only_unseen_texts_are_encoded(tmp_path, monkeypatch):
    monkeypatch.setenv("THAWREC_CACHE", str(tmp_path))
    first, other = Counting("one"), Counting("two")
    encode(first, ["a", "b", "a"])
    assert encode(first, ["c", "b"]) == pytest.approx(WordSums().encode(["c", "b"]))
    encode(first, ["a private search"], cached=False)
    encode(first, ["a private search"])
    encode(other, ["a"])
    assert (first.seen, other.seen) == (["a", "b", "c", "a private search", "a private search"], ["a"])


def test_many_texts_come_back_in_order_from_a_partly_filled_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("THAWREC_CACHE", str(tmp_path))
    numbers, encoder = np.random.default_rng(0).integers(20_000, size=25_000), Counting("numbers")
    encoder.encode = lambda texts: encoder.seen.extend(texts) or [[int(text), 1] for text in texts]
    encode(encoder, [str(number) for number in numbers[::7]])
    for _ in range(2):
        assert (encode(encoder, [str(number) for number in numbers])[:, 0] == numbers).all()
    assert sorted(map(int, encoder.seen)) == np.unique(numbers).tolist()


def test_an_encoder_that_changed_its_width_and_kept_its_name_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("THAWREC_CACHE", str(tmp_path))
    encoder = Counting("changing")
    for width, text in enumerate("ab", 1):
        encoder.encode = lambda texts, width=width: np.ones((len(texts), width))
        encode(encoder, [text])
    for texts in (["a", "b"], ["a", "c"]):
        with pytest.raises(ThawrecError, match="rename"):
            encode(encoder, texts)


def test_a_damaged_cache_costs_only_time(tmp_path, monkeypatch):
    monkeypatch.setenv("THAWREC_CACHE", str(tmp_path))
    (tmp_path / "vectors.sqlite").write_text("not a database " * 100)
    assert encode(WordSums(), ["a"]) == pytest.approx(WordSums().encode(["a"]))


def test_an_encoder_that_returns_nonsense_is_refused():
    broken = Counting("broken")
    broken.encode = lambda texts: np.full((len(texts), 3), np.nan)
    with pytest.raises(ThawrecError, match="finite"):
        encode(broken, ["a"])


def test_the_log_decides_between_words_and_encoder():
    dataset = shop_dataset()
    genres = dataset.items["genre"].to_dummies().to_numpy().astype(np.float32)
    noise = unit(np.random.default_rng(0).random((len(genres), 3)) - 0.5)
    plots = Vocabulary.learn(dataset.items["summary"]).weigh(dataset.items["summary"])
    assert word_share(plots, noise, dataset.likes) > 0.8
    assert word_share(sp.csr_array(noise), genres, dataset.likes) == 0.3


def test_minilm_is_trusted_less_in_another_language():
    dataset, trust = shop_dataset(), {}
    shifted = {ord("a") + number: ord("a") + (number + 7) % 26 for number in range(26)}
    for language, letters in (("english", {}), ("other", shifted)):
        items = pl.DataFrame({TEXT: [text.lower().translate(letters) for text in dataset.items["summary"]]})
        corpus = Corpus.build(items, named_encoder("minilm"))
        corpus.fitted["word_share"][0] = 0.65
        trust[language] = corpus.trust
    assert trust == pytest.approx({"english": 1, "other": 0.5})


def test_the_english_encoder_leaves_other_scripts_to_their_words():
    texts = pl.Series(["Café Müller", "The 東京 guide", "東京のラーメン", "Война и мир (DVD)", "1984", ""])
    assert readable(named_encoder("minilm"), texts).tolist() == [True, True, False, False, True, False]
    files = generated.shop()
    thai = {ord("a") + number: 0x0E01 + number for number in range(26)}
    items = files["books.items.csv"].select("item", title=pl.col("summary").map_elements(lambda s: s.translate(thai)))
    lists = [
        thawrec.fit(files["books.clicks.csv"], items, text="title", preset="fast", encoder=encoder)
        .recommend("u1")
        .items
        for encoder in ("minilm", "none")
    ]
    assert lists[0] == lists[1]
