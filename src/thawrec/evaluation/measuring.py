"""Putting a test's requests to a fitted model."""

from collections.abc import Iterator

import numpy as np

from thawrec.arrays import Array, offsets
from thawrec.data.times import as_datetime
from thawrec.evaluation.metrics import MISSED
from thawrec.evaluation.placing import Lists, count_around
from thawrec.evaluation.replay import rounds
from thawrec.evaluation.requests import numbers
from thawrec.evaluation.runs import Run
from thawrec.evaluation.splits import Split
from thawrec.parallel import blocks
from thawrec.progress import track
from thawrec.recommender import Recommender

LEAST_DEPTH = 50  # lists up to this long start with the shorter ones, so asking for more only shows where ties end
LISTS_AT_ONCE = 10_000
SCORES_AT_ONCE = 2**23
SAMPLES_AT_ONCE = 12  # users; each is scored on the others' samples too


def measure(model: Recommender, split: Split, run: Run, whole: Array) -> None:
    """Fill in `run`. `split` is what the model may know; the requests where `whole` is true rank every candidate."""
    requests = run.requests
    for additions, rows in track(rounds(requests, split), "Testing"):
        if len(additions.items) or len(additions.events):
            model.apply(additions)
        examiner = _Examiner(model, run, int(requests.times[rows[0]]))
        for part in blocks(len(rows), LISTS_AT_ONCE):
            examiner.list_for(rows[part])
        examiner.rank_all(rows[whole[rows]])
        if run.options.sampled:
            examiner.rank_samples(rows)


class _Examiner:
    """Asks a model in one state, at one time."""

    def __init__(self, model: Recommender, run: Run, time: int) -> None:
        self.model, self.run, self.requests, self.live = model, run, run.requests, run.requests.live(time)
        split = run.requests.split
        self.domain = split.target
        # The model's own clock stands at its latest event, and cooldowns may have ended since.
        self.now = as_datetime(time) if split.train.calendar else None

    def list_for(self, rows: Array) -> None:
        requests, cutoff = self.requests, max(self.run.options.cutoffs)
        users, depth = requests.users.gather(rows), max(LEAST_DEPTH, cutoff + 1)
        found = self.model.recommend_many(
            users.to_list(), domain=self.domain, k=depth, allow=self._allowed(), now=self.now, max_age="none"
        ).to_polars()
        lengths = np.bincount(numbers(found["user"], users), minlength=len(rows))
        items = requests.items.search_sorted(found["item"]).to_numpy().astype(np.int32)
        lists = Lists(offsets(lengths), items, found["score"].to_numpy())
        self.run.take(rows, lists)
        full = np.flatnonzero(lengths == depth)
        endless = full[lists.scores[lists.starts[full] + cutoff - 1] == lists.scores[lists.starts[full] + depth - 1]]
        for number, (request, scores) in zip(endless, self._scores(rows[endless]), strict=True):
            entries = slice(*lists.starts[number : number + 2])
            self._finish_tie(request, scores, lists.items[entries], lists.scores[entries])

    def _allowed(self) -> list[str] | None:
        """The live items, which stand in for the model's own `max_age`."""
        return self.requests.items.filter(self.live).to_list() if self.requests.split.narrowed else None

    def _finish_tie(self, request: int, scores: Array, listed: Array, listed_scores: Array) -> None:
        """Widen the tie that runs from inside the cut to the end of a list, to all the items that share its score."""
        held, wanted = self.requests.held_out(request)
        above, tied = (places[held] for places in self.run.listed)
        top = int(np.flatnonzero(listed_scores != listed_scores[-1]).max(initial=-1)) + 1
        _, unlisted, _ = count_around(scores, np.concatenate([self._seen(request), listed]), listed[-1:])
        within = (above == top) | ((above == MISSED) & (scores[wanted] == scores[listed[-1]]))
        above[within], tied[within] = top, len(listed) - top + unlisted[0]

    def rank_all(self, rows: Array) -> None:
        for request, scores in self._scores(rows):
            held, wanted = self.requests.held_out(request)
            above, tied, self.run.ranked_among[request] = count_around(scores, self._seen(request), wanted)
            self.run.ranked.above[held], self.run.ranked.tied[held] = above, tied

    def rank_samples(self, rows: Array) -> None:
        for part in blocks(len(rows), SAMPLES_AT_ONCE):
            wanted, negatives = (
                [self.requests.held_out(row)[1] for row in rows[part]],
                self.requests.negatives[rows[part]],
            )
            items = np.union1d(negatives, np.concatenate(wanted))
            scores = self._matrix(rows[part], self.requests.items.gather(items).to_list())
            for request, row, own, others in zip(rows[part], scores, wanted, negatives, strict=True):
                self.run.take_sample(request, row[np.searchsorted(items, own)], row[np.searchsorted(items, others)])

    def _scores(self, rows: Array) -> Iterator[tuple[int, Array]]:
        """Each request with its score for every candidate; NaN for those that aren't live."""
        ids = self.requests.items.filter(self.live).to_list() if len(rows) else []
        personal = self.model.scorer.personal
        for part in blocks(len(rows), max(1, SCORES_AT_ONCE // len(self.live) if personal else len(rows))):
            asked = rows[part] if personal else rows[:1]
            scores = np.full((len(asked), len(self.live)), np.nan, np.float32)
            scores[:, slice(None) if self.live.all() else self.live] = self._matrix(asked, ids)
            for number, request in enumerate(rows[part]):
                yield request, scores[number if personal else 0]

    def _matrix(self, rows: Array, items: list[str]) -> Array:
        return self.model.score_matrix(self.requests.users.gather(rows).to_list(), items, self.domain)

    def _seen(self, request: int) -> Array:
        seen = self.requests.seen
        events = slice(*seen.bounds[request])
        return seen.items[events][seen.until[events] > seen.now[request]]
