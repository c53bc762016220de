"""The systems that `compare.py` measures, and the settings that each gets.

Each function fits with one setting and yields its models. It imports its own library: there are two environments.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from matrices import Fitted, Matrices
from tasks import Task
from threadpoolctl import threadpool_limits

FACTORS = 128
EASE_BYTES = 35  # for each pair of liked items, as measured: the inversion keeps several dense copies


class Unable(Exception):
    """Why a system can't do a task."""


def preset(name: str, task: Task, threads: int) -> Iterator[Fitted]:
    rec = task.fit_and_add(preset=name, threads=threads, device="cpu")
    request = {"domain": task.target, "new_only": task.new_only}
    yield Fitted(
        {},
        task.test_users.to_list(),
        lambda user: rec.recommend(user, **request).items,
        lambda users: rec.recommend_many(users, **request),
        lambda: task.lists(rec),
    )


def _words(data: Matrices, **options: Any) -> sp.csr_matrix:
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(stop_words="english", sublinear_tf=True, dtype=np.float32, **options)
    return vectorizer.fit_transform(data.items["text"])


def lightfm(
    task: Task, threads: int, identity: float, penalty: float, sampled: int, epochs: list[int]
) -> Iterator[Fitted]:
    """WARP on words and item ids. New items stay out of training, where they could only be negatives.

    Scores come from its representations, which is quicker than `predict`; also by cosine, which often ranks better.
    """
    from lightfm import LightFM
    from sklearn.preprocessing import normalize

    data, done = Matrices(task), 0
    ids = identity * sp.eye(len(data.items), data.known)
    features = sp.hstack([_words(data, min_df=2), ids], "csr", np.float32)
    model = LightFM(FACTORS, loss="warp", item_alpha=penalty, user_alpha=penalty, max_sampled=sampled, random_state=0)
    for stop in epochs:
        model.fit_partial(data.likes, item_features=features[: data.known], epochs=stop - done, num_threads=threads)
        done, (bias, items) = stop, model.get_item_representations(features[data.candidates])
        for score, vectors, shift in (("predict", items, bias), ("cosine", normalize(items), 0)):
            yield data.by_scores(partial(_products, model.user_embeddings, vectors, shift), epochs=stop, score=score)


def _products(users: np.ndarray, items: np.ndarray, shift: Any, rows: np.ndarray) -> np.ndarray:
    return users[rows] @ items.T + shift


def _log_alone(task: Task, pooled: bool, personal: bool = True) -> Matrices:
    if task.new_only:
        raise Unable("can't rank new items")
    data = Matrices(task, pooled)
    if personal and not data.likes[data.test].nnz:
        raise Unable("knows no test user" + " from the target alone" * (not pooled))
    return data


def als(task: Task, threads: int, pooled: bool, alpha: float, penalty: float) -> Iterator[Fitted]:
    from implicit.cpu.als import AlternatingLeastSquares

    data = _log_alone(task, pooled)
    with threadpool_limits(1, "blas"):  # as implicit asks
        model = AlternatingLeastSquares(FACTORS, penalty, alpha, num_threads=threads, random_state=0)
        model.fit(data.likes, show_progress=False)
    # Cutting the other domains out once is quicker than passing `items=` with each request.
    model.item_factors, seen = model.item_factors[data.candidates], data.likes[:, data.candidates]
    yield data.by_tops(
        lambda users, k: model.recommend(users, seen[users], min(k, seen.shape[1]))[0],
        lambda user: model.recommend(user, seen[user]),
    )


def neighbours(task: Task, threads: int, pooled: bool, weighting: str, count: int) -> Iterator[Fitted]:
    from implicit import nearest_neighbours

    data = _log_alone(task, pooled)
    likes, start = data.likes.astype(np.float64), data.candidates.start
    model = getattr(nearest_neighbours, f"{weighting}Recommender")(K=count, num_threads=threads)
    model.fit(likes, show_progress=False)
    in_target = sp.diags((np.arange(data.known) >= start).astype(float))
    model.scorer = nearest_neighbours.NearestNeighboursScorer((model.similarity @ in_target).tocsr())
    yield data.by_tops(
        lambda users, k: model.recommend(users, likes[users], k)[0] - start,
        lambda user: model.recommend(user, likes[user]),
    )


def ease(task: Task, threads: int, pooled: bool, ridge: float) -> Iterator[Fitted]:
    """Scores are the paper's sparse product with the fitted weights, which is quicker than RecTools' `recommend`."""
    data = _log_alone(task, pooled)
    needed, allowed = EASE_BYTES * np.count_nonzero(data.likes.getnnz(axis=0)) ** 2 / 1e9, float(os.environ["BENCH_GB"])
    if needed > allowed:
        raise Unable(f"needs about {needed:,.1f} GB{' on all domains' * pooled}, and has {allowed:.1f}")
    import pandas as pd
    from rectools.dataset import Dataset
    from rectools.models import EASEModel

    users, items = data.likes.nonzero()
    dataset = Dataset.construct(pd.DataFrame({"user_id": users, "item_id": items, "weight": 1, "datetime": 0}))
    weights, columns = EASEModel(ridge).fit(dataset).weight, dataset.item_id_map.external_ids
    likes, places = data.likes[:, columns], np.full(len(data.items), -1)
    places[columns] = np.arange(len(columns))
    places = places[data.candidates]
    yield data.by_scores(lambda users: np.where(places >= 0, (likes[users] @ weights)[:, places], -np.inf))


def tfidf(task: Task, threads: int, ngrams: int) -> Iterator[Fitted]:
    data = Matrices(task)
    words = _words(data, ngram_range=(1, ngrams))
    users, items = data.likes @ words[: data.known], words[data.candidates].T.tocsr()
    yield data.by_scores(lambda rows: (users[rows] @ items).toarray())


def vectors(task: Task, threads: int) -> Iterator[Fitted]:
    """With the vectors that thawrec starts from: the task's own, or else MiniLM's."""
    from thawrec.arrays import unit
    from thawrec.text.cache import encode
    from thawrec.text.encoders import named_encoder

    data = Matrices(task)
    if "vector" in data.items:
        items = unit(np.stack(data.items["vector"].to_numpy()))
    else:
        items = unit(encode(named_encoder("minilm", threads, "cpu"), data.items["text"].to_list()))
    yield data.by_scores(partial(_products, data.likes @ items[: data.known], items[data.candidates], 0))


def popular(task: Task, threads: int) -> Iterator[Fitted]:
    data = _log_alone(task, pooled=False, personal=False)
    yield data.by_scores(data.popular)


def grid(**axes: list[Any]) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


class System(NamedTuple):
    label: str
    fit: Callable[..., Iterator[Fitted]]
    full: list[dict[str, Any]] = grid()
    short: list[dict[str, Any]] = grid()  # what wins on the public tasks where this system is strongest
    needs_thawrec: bool = False


PRESETS = ("fast", "balanced", "best")
BOTH = [False, True]
SYSTEMS = {name: System(f"thawrec {name}", partial(preset, name), needs_thawrec=True) for name in PRESETS} | {
    "lightfm": System(
        "LightFM",
        lightfm,
        grid(identity=[0.5, 1], penalty=[2e-4, 1e-4], sampled=[100, 10], epochs=[[2, 5, 10, 20, 30]]),
        grid(identity=[0.5], penalty=[2e-4], sampled=[100], epochs=[[10, 20]]),
    ),
    "als": System(
        "implicit ALS",
        als,
        grid(pooled=BOTH, alpha=[10, 40, 100], penalty=[10, 20, 100]),
        [{"pooled": False, "alpha": 100, "penalty": 10}, {"pooled": True, "alpha": 10, "penalty": 100}],
    ),
    "neighbours": System(
        "implicit item neighbours",
        neighbours,
        grid(pooled=BOTH, weighting=["BM25", "Cosine"], count=[50, 500]),
        grid(pooled=BOTH, weighting=["BM25", "Cosine"], count=[500]),
    ),
    "ease": System("RecTools EASE", ease, grid(pooled=BOTH, ridge=[10, 30, 100, 500]), grid(pooled=BOTH, ridge=[30])),
    "tfidf": System("tf-idf centroid", tfidf, grid(ngrams=[1, 2]), grid(ngrams=[2])),
    "vectors": System("text vector centroid", vectors, needs_thawrec=True),
    "popular": System("most popular", popular),
}
