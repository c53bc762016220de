"""The fast TMH, in training and in serving, against the literal one."""

import numpy as np
import polars as pl
import pytest
import torch
from papers import literal
from papers.planted import Shop, fitted, shop

from thawrec.arrays import under
from thawrec.models.tmh import fitting, training
from thawrec.models.tmh.network import TmhNetwork
from thawrec.text.vocabulary import Vocabulary

LENGTH = 0.12**-0.5


def uneven_shop():
    """Users with 0 to 3 source items, repeats that weigh more, and texts of 0 to 4 words."""
    logs, tables = shop(users=18, items=24, books=3, art=3)
    random = np.random.default_rng(0)
    logs["art"] = logs["art"].filter(random.random(len(logs["art"])) < 0.6, pl.col("user") != "u0")
    logs = {domain: pl.concat([log, log.gather_every(4)]) for domain, log in logs.items()}
    cut = [" ".join(title.split()[: row % 5]) for row, title in enumerate(tables["books"]["title"])]
    return Shop(logs, tables | {"books": tables["books"].with_columns(title=pl.Series(cut))})


@pytest.fixture(scope="module", params=[True, False], ids=["published", "default"])
def case(request):
    """A model whose weights are large enough for every term to matter, and what its training was given."""
    calls = []

    def spy(*arguments):
        calls.append((arguments, training.train_tmh(*arguments)))
        return calls[0][1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "SPREAD", 0.6)
        patch.setattr(fitting, "train_tmh", spy)
        found = fitted(uneven_shop(), "tmh", "books", published=request.param, width=6, epochs=1, warm_epochs=1)
    (_, documents, lessons, *_), weights = calls[0]
    return found, weights, documents, lessons()[0]


def literal_pair(found, w, user, item, leave_out=None):
    """Everything from the dataset and the weights alone."""
    model, dataset, _ = found
    events = dataset.events[dataset.events.user == user]
    strengths, in_art = np.log2(1 + events.weight), dataset.item_domain[events.item] == 0
    vocabulary = Vocabulary(under("vocabulary", model.fitted)).words
    words = [vocabulary.index(word) for word in dataset.items["_text"][int(item)].split() if word in vocabulary]
    x_i, sources = w["Q"][item], [w["Q"][j] for j in events.item[in_art]]
    if model.settings.published:
        return literal.tmh(w, w["P"][user], x_i, words, sources, strengths[in_art])
    shares = strengths * np.where(in_art, 0.3, 1) * (events.item != leave_out)
    total = sum(share * w["Q"][j] for share, j in zip(shares, events.item, strict=True))
    x_u = LENGTH * total / total.norm()
    logit, p, alpha, c = literal.tmh(w, x_u, x_i, words, sources, strengths[in_art])
    likes = np.log2(1 + dataset.events.weight[dataset.events.item == item]).sum()
    return logit + x_u @ x_i + 0.1 * c @ x_i + np.log1p(likes).item(), p, alpha, c


def test_training_has_the_literal_loss_and_gradients(case):
    found, weights, documents, (examples, likes) = case
    published, random = found.model.settings.published, np.random.default_rng(0)
    batch = examples.batch(random.permutation(likes)[:24].reshape(-1, 1 if published else 4), 3, random)
    network = TmhNetwork(weights, documents, found.model.settings)
    loss = network.loss(batch)
    loss.backward()

    w, losses, events = literal.exact(weights), [], found.dataset.events
    for place in np.ndindex(batch.users.shape):
        user, item = batch.users[place], batch.liked[place]
        unseen = [each for each in batch.negatives[place[0]] if each not in events.item[events.user == user]]
        positive, *negatives = (literal_pair(found, w, user, each, item)[0] for each in (item, *unseen))
        if published:
            value = (literal.tmh_loss(positive, 1) + sum(literal.tmh_loss(logit, 0) for logit in negatives)) / 4
        else:
            value = -torch.log(literal.softmax([positive, *negatives])[0])
        losses.append(batch.weights[place].item() * value)
    wanted = sum(losses) / len(losses)
    wanted.backward()

    assert not batch.unseen.all()
    assert loss.item() == pytest.approx(wanted.item(), rel=1e-4)
    for name, parameter in network.weights.items():
        assert w[name].grad.abs().max() > 1e-3, name
        np.testing.assert_allclose(parameter.grad.to_dense(), w[name].grad, atol=1e-4, rtol=1e-3, err_msg=name)


def test_serving_has_the_literal_logits_and_attention(case):
    found, weights, *_ = case
    model, dataset, queries = found
    w = {name: weight.detach() for name, weight in literal.exact(weights).items()}
    items = np.unique(dataset.events.item[dataset.item_domain[dataset.events.item] == 1])[:10]
    scores = model.score_all(queries, items)
    assert np.array_equal(scores, model.score(queries, np.tile(items, (queries.size, 1))))
    for user, column in np.ndindex(8, len(items)):
        logit, p, alpha, _ = literal_pair(found, w, user, items[column])
        attention = model.attention(queries.take(np.array([user])), items[column])
        assert scores[user, column] == pytest.approx(logit.item(), abs=1e-4)
        np.testing.assert_allclose(attention.word_weights, p, atol=1e-5)
        np.testing.assert_allclose(attention.source_weights, alpha, atol=1e-5)
