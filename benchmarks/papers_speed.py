"""TER and TMH beside plain PyTorch transcriptions of the papers, in CPU seconds on one thread.

    python benchmarks/papers_speed.py NEW_ITEMS_TASK CROSS_DOMAIN_TASK [SECONDS]

Each transcription trains for SECONDS (50 by default), and is timed to its best validation score. thawrec is timed over
a whole fit, with the fewest epochs that reach that score. Validation likes are cut from the task's training part, and
ranked among 99 sampled items. Reading the data and encoding its text are timed on neither side.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from papers_plain import PlainTer, PlainTmh
from tasks import Task
from threadpoolctl import threadpool_limits

from thawrec.arrays import Array
from thawrec.config import FitOptions
from thawrec.data.dataset import index
from thawrec.data.options import DataOptions
from thawrec.data.reading import read_tables
from thawrec.data.tables import TEXT
from thawrec.evaluation.metrics import Places, top_k
from thawrec.models import named_scorer
from thawrec.models.activity import Activity
from thawrec.models.papers.sequences import Sequences
from thawrec.models.scorer import Items, Queries, Scorer
from thawrec.models.tmh.documents import top_words
from thawrec.text.corpus import Corpus
from thawrec.text.encoders import named_encoder

VALIDATION_LIKES, CHECKS = 2000, 5


class Trial:
    def __init__(self, folder: str) -> None:
        task = Task(folder)
        whole, random = (
            index(read_tables(task.interactions, task.all_items, DataOptions(text=task.text))),
            np.random.default_rng(0),
        )
        events, self.options = whole.events, FitOptions(target=task.target, threads=1, device="cpu")
        self.in_target = whole.item_domain == whole.domains.index(task.target)
        self.candidates, rows = np.flatnonzero(self.in_target), np.flatnonzero(self.in_target[events.item])
        if task.new_only:
            self.candidates = random.permutation(np.unique(events.item[rows]))[::5]
            held = np.flatnonzero(np.isin(events.item, self.candidates))
        else:
            held = random.permutation(rows[np.diff(events.user[rows], append=-1) != 0])[:VALIDATION_LIKES]
        self.dataset = whole.with_events(events[np.setdiff1d(np.arange(len(events)), held)])
        checked = events[random.permutation(held)[:VALIDATION_LIKES]]
        self.users = checked.user
        self.ranked = np.column_stack([checked.item, random.choice(self.candidates, (len(checked), 99))]).astype("i")
        self.histories = Queries.of(self.dataset.events, len(whole.users))
        corpus = Corpus.build(whole.items, named_encoder("minilm"))
        self.items = Items(whole.item_domain, corpus, Activity.of(self.dataset))
        self.likes = self.dataset.likes[self.in_target[self.dataset.likes.item]]

    def ndcg(self, scores: Array) -> float:
        places = Places((scores > scores[:, :1]).sum(1, "i"), (scores == scores[:, :1]).sum(1, "i"))
        return float(top_k(np.arange(len(scores) + 1), places, [10])["ndcg@10"].mean())


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.process_time()
    result = work(*arguments)
    return time.process_time() - start, result


def tensors(*arrays: Array) -> list[torch.Tensor]:
    return [torch.tensor(array).long() if array.dtype.kind == "i" else torch.tensor(array) for array in arrays]


@torch.no_grad()
def plain_scores(plain: torch.nn.Module, users: Array, items: Array) -> Array:
    plain.eval()
    parts = zip(*(tensor.split(max(1, 512 // items.shape[1])) for tensor in tensors(users, items)), strict=True)
    return torch.cat([plain(*part) for part in parts]).numpy()


def train_plain(plain: Any, task: Trial, seconds: float) -> tuple[float, float, float]:
    """Its best validation score, and the seconds and epochs until then."""
    optimiser, (users, items) = (
        torch.optim.Adam(plain.parameters(), plain.rate),
        tensors(task.likes.user, task.likes.item),
    )
    checks, spent, seen = [], 0.0, 0

    def step(rows: torch.Tensor) -> None:
        optimiser.zero_grad()
        plain.train().loss(users[rows], items[rows]).backward()
        optimiser.step()

    while True:
        for rows in torch.randperm(len(users)).split(plain.batch):
            spent, seen = spent + timed(step, rows)[0], seen + len(rows)
            if spent >= (len(checks) + 1) * seconds / CHECKS:
                checks.append((task.ndcg(plain_scores(plain, task.users, task.ranked)), spent, seen / len(users)))
                if len(checks) == CHECKS:
                    return max(checks)


def race(name: str, plain: torch.nn.Module, task: Trial, seconds: float, ladder: list[dict[str, int]]) -> Scorer:
    goal, plain_seconds, epochs = train_plain(plain, task, seconds)
    print(f"{name}: plain reaches nDCG@10 {goal:.3f} in {plain_seconds:.1f} s ({epochs:.1f} epochs)")
    scorer = named_scorer(name)
    for settings in ladder:
        ours, model = timed(scorer.fit, task.dataset, task.items, scorer.Settings.pick(settings), task.options)
        if (reached := task.ndcg(model.score(task.histories.take(task.users), task.ranked))) >= goal:
            break
    verdict = f"{plain_seconds / ours:.1f} times as fast (target 5)" if reached >= goal else "short of that score"
    print(f"{name}: thawrec reaches {reached:.3f} in {ours:.1f} s with {settings}: {verdict}", flush=True)
    return model


def ter(task: Trial, seconds: float) -> None:
    corpus = task.items.corpus
    words = Sequences.of(*corpus.vocabulary.sequences(task.dataset.items[TEXT]), 300).padded()
    plain = PlainTer(task.histories.size, *tensors(*words, corpus.at_fit.frozen, task.likes.item))
    race("ter", plain, task, seconds, [{"epochs": epochs} for epochs in (1, 2, 3, 5, 8, 13, 20)])


def tmh(task: Trial, seconds: float) -> None:
    texts, histories = task.dataset.items[TEXT], task.histories
    words = Sequences.of(*top_words(texts.filter(task.in_target), 8000).sequences(texts), 100).padded()
    sources = Sequences(histories.items, histories.starts).where(~task.in_target[histories.items]).padded()
    plain = PlainTmh(*tensors(*words, *sources, task.likes.item))
    model = race("tmh", plain, task, seconds, [{"warm_epochs": 1, "epochs": 1}, {"warm_epochs": 3, "epochs": 2}, {}])
    users, items = task.users[:10], task.candidates.astype(np.int32)
    pairs = np.repeat(users, len(items)), np.tile(items, len(users))[:, None]
    by_pair = timed(plain_scores, plain, *pairs)[0]
    ours = timed(lambda: [model.score_all(histories.take(user[None]), items) for user in users])[0]
    print(
        f"tmh: {len(items):,} items for one user take {by_pair / len(users) * 1e3:.0f} ms as pairs in batches of 512, "
        f"and {ours / len(users) * 1e3:.1f} ms in thawrec: {by_pair / ours:.0f} times as fast (target 20)"
    )


def main(new_items: str, cross_domain: str, seconds: str = "50") -> None:
    torch.manual_seed(0)
    for run, task in ((ter, Trial(new_items)), (tmh, Trial(cross_domain))):
        torch.set_num_threads(1)
        with threadpool_limits(1):
            run(task, float(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[2:] else sys.exit(__doc__)
