"""From a dataset, or from a fitted TMH and newer histories, to the arrays of a TMH."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from msgspec.structs import replace

from thawrec.arrays import Array, Arrays, prefixed, under
from thawrec.config import FitOptions
from thawrec.data.dataset import Dataset
from thawrec.data.tables import TEXT
from thawrec.errors import InputError
from thawrec.models.papers.sequences import Sequences
from thawrec.models.papers.users import Users
from thawrec.models.scorer import Items, Queries
from thawrec.models.tmh.documents import documents, review_words, reviews_of, text_words, top_words, with_reviews
from thawrec.models.tmh.examples import Examples
from thawrec.models.tmh.forward import LENGTH, item_parts, served
from thawrec.models.tmh.new_items import from_text, learn_text_map, texts_of
from thawrec.models.tmh.settings import TmhSettings
from thawrec.models.tmh.training import first_weights, train_tmh, warm_vectors
from thawrec.progress import note

if TYPE_CHECKING:
    from thawrec.models.tmh.scorer import Tmh

VALIDATION_LIKES = (100, 2000)  # the fewest that are worth holding out, and the most
VALIDATION_SHARE = 0.05


def fit_tmh(dataset: Dataset, items: Items, settings: TmhSettings, options: FitOptions) -> tuple[Arrays, Arrays]:
    """The `fitted` and `added` arrays."""
    events, domain, target = dataset.events, dataset.item_domain, _target(dataset, settings, options)
    ranked = (domain == target) | (target < 0)
    if not ranked[dataset.likes.item].any():
        raise InputError(f"TMH has nothing to learn from: nobody likes an item of {options.target or 'any domain'}.")
    histories = Queries.of(events, len(dataset.users))
    usable = ~_validation(histories, ranked, np.random.default_rng(options.seed))

    texts = dataset.items[TEXT].zip_with(pl.Series(ranked), pl.Series([""] * len(ranked)))
    reviews = reviews_of(dataset.reviews, histories, usable & ranked[events.item])
    vocabulary = top_words(texts.filter(ranked), reviews, settings.vocabulary * settings.memory)
    written = review_words(vocabulary, reviews, len(texts), settings.words)
    pages = documents(text_words(vocabulary, texts, settings.words), [written], settings.words)

    weights = first_weights(histories.size, len(texts), len(vocabulary), settings, options.seed)
    if not settings.published:
        likes = events[usable & (events.weight > 0) & (ranked[events.item] | settings.transfer)]
        weights["Q"] = warm_vectors(likes, items, settings, options)
    domains = _domains(histories, usable, domain, target, settings)
    validation = [(examples, np.flatnonzero(~usable & examples.inside)) for examples in domains]
    lessons = [(examples, examples.likes) for examples in domains]
    weights = train_tmh(weights, pages, lambda: lessons, validation, settings, options)

    fitted, added = _arrays(weights, pages, domains, items, settings)
    fitted["target"], fitted["fades"] = np.array([target]), np.array([dataset.ordered and not settings.published])
    fitted["target_name"] = np.frombuffer(bytearray((options.target or "").encode()), np.uint8)
    return fitted | prefixed("vocabulary", vocabulary.arrays), added


def continue_tmh(
    model: "Tmh", histories: Queries, fresh: Array, reviews: pl.DataFrame | None, epochs: int, options: FitOptions
) -> tuple[Arrays, Arrays]:
    """Train on from `model`, on the `fresh` events of `histories` and as many of the others, drawn anew each epoch."""
    settings, items, random = replace(model.settings, epochs=epochs), model.items, np.random.default_rng(options.seed)
    every = np.arange(len(items))
    domains = _domains(histories, np.ones_like(fresh), items.domain, model.target, settings)
    new_and_old = [(each, each.likes[fresh[each.likes]], each.likes[~fresh[each.likes]]) for each in domains]
    if not any(len(new) for _, new, _ in new_and_old):
        note("The weights stay as they were: none of these interactions is a like in a domain that the model ranks.")
        return model.fitted, model.added_arrays()

    def lessons() -> list[tuple[Examples, Array]]:
        return [
            (examples, np.append(new, random.choice(old, min(len(new), len(old)), replace=False)))
            for examples, new, old in new_and_old
        ]

    reviews = reviews_of(reviews, histories, np.any([examples.inside for examples in domains], axis=0))
    written = review_words(model.vocabulary, reviews, len(every), settings.words)
    pages = with_reviews(model.documents(every), written, settings.words)
    weights = under("weights", model.fitted) | {"Q": model.item_vectors(every)}
    if settings.published:
        weights["P"] = model.user_vectors(histories, int(items.domain[domains[0].pool[0]]))
    fitted, added = _arrays(train_tmh(weights, pages, lessons, [], settings, options), pages, domains, items, settings)
    at_fit = np.count_nonzero(histories.users >= 0)  # later users have no number in requests, and are folded in
    added |= {f"users.{name}": array[:at_fit] for name, array in under("users", added).items()}
    return model.fitted | fitted, added


def _target(dataset: Dataset, settings: TmhSettings, options: FitOptions) -> int:
    """The target's number, or -1 if every domain is a target and the others are its sources."""
    if options.target is not None:
        return dataset.domains.index(options.target)
    if settings.published and len(dataset.domains) > 1:
        raise InputError(f"TMH as published ranks one domain. Set target to one of: {', '.join(dataset.domains)}.")
    return -1


def _validation(histories: Queries, ranked: Array, random: np.random.Generator) -> Array:
    """Marks the latest target like of some users who have others. None if that would be too few to tell anything."""
    events = Sequences(np.arange(len(histories.items)), histories.starts)
    likes = events.where(ranked[histories.items] & (histories.weights > 0))
    latest = likes.values[likes.starts[1:][likes.lengths > 1] - 1]
    count = min(len(latest), VALIDATION_LIKES[1], int(VALIDATION_SHARE * len(likes.values)))
    held = np.zeros(len(events.values), bool)
    held[random.choice(latest, count if count >= VALIDATION_LIKES[0] else 0, replace=False)] = True
    return held


def _domains(histories: Queries, usable: Array, domain: Array, target: int, settings: TmhSettings) -> list[Examples]:
    where = domain[histories.items]
    liked = np.unique(where[usable & (histories.weights > 0)]).tolist()
    return [Examples(histories, usable, where == key, settings) for key in liked if target in (key, -1)]


def _arrays(
    weights: Arrays, pages: Sequences, domains: list[Examples], items: Items, settings: TmhSettings
) -> tuple[Arrays, Arrays]:
    """What serving needs. An item that training never saw gets its vector from its text, as later ones will."""
    histories, weights = domains[0].histories, dict(weights)
    vectors, texts = weights.pop("Q"), texts_of(items, np.arange(len(items)), settings)
    taught = np.unique(histories.items[np.concatenate([examples.profiles.values for examples in domains])])
    trained = np.zeros(len(vectors), bool)
    trained[taught] = trained[histories.items[domains[0].sources.values]] = True
    text_map = learn_text_map(texts[taught], vectors[taught])
    derived = from_text(text_map, texts)
    vectors = np.where(trained[:, None], vectors, derived)

    if settings.published:
        in_target = histories._replace(weights=histories.weights * domains[0].inside)
        shared, personal = Users.learn(weights.pop("P"), in_target, vectors)
    else:
        shared, personal = Users.scaled(settings.width, LENGTH), {}
    hidden, pool = item_parts(weights, vectors, pages)
    fitted = {"parts": np.hstack([vectors, hidden]), "own": vectors - derived}
    for prefix, arrays in {
        "weights": weights,
        "served": served(weights, settings.published),
        "text": text_map,
        "users": shared,
    }.items():
        fitted |= prefixed(prefix, arrays)
    return fitted, {"documents.pool": pool, "documents.offsets": pages.starts} | prefixed("users", personal)
