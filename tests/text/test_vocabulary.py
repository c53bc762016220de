import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from thawrec.text import vocabulary
from thawrec.text.vocabulary import Vocabulary


def generated_texts():
    random = np.random.default_rng(0)
    return [" ".join(f"w{word}" for word in random.zipf(1.3, length)) for length in random.integers(12, size=300)]


@pytest.fixture(params=["few texts", "many texts"], autouse=True)
def _size(request, monkeypatch):
    if request.param == "many texts":
        monkeypatch.setattr(vocabulary, "FEW_BYTES", 0)
        monkeypatch.setattr(vocabulary, "BYTES_AT_ONCE", 1000)


def test_words_are_weighed_as_scikit_learn_does():
    texts = pl.Series(generated_texts())
    theirs = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(texts)
    learnt, at_once = Vocabulary.learn_and_weigh(texts)
    assert sorted(learnt.words) == sorted(theirs.vocabulary_)
    expected = theirs.transform(texts).toarray()[:, [theirs.vocabulary_[word] for word in learnt.words]]
    for ours in (at_once, Vocabulary.learn(texts).weigh(texts)):
        assert np.allclose(ours.toarray(), expected, atol=1e-6)


def test_the_commonest_words_are_kept_and_ties_go_by_spelling(monkeypatch):
    monkeypatch.setattr(vocabulary, "MOST_WORDS", 3)
    texts = pl.Series(["red hen fox owl", "", "Owl fox HEN red", "red red alone alone alone"])
    learnt = Vocabulary.learn(texts)
    assert learnt.words == ["red", "fox", "hen"]
    words, lengths = learnt.sequences(texts)
    assert (words.tolist(), lengths.tolist()) == ([0, 2, 1, 1, 2, 0, 0, 0], [3, 0, 3, 2])


@pytest.mark.parametrize("texts", [[], ["", "!"], ["each", "alone"]])
def test_there_may_be_no_words(texts):
    texts = pl.Series(texts, dtype=pl.String)
    learnt, weights = Vocabulary.learn_and_weigh(texts)
    assert weights.shape == learnt.weigh(texts).shape == (len(texts), 0)
