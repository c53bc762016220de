"""Each kind of request beside a plain `recommend`, and the cost of keeping a model current.

    python benchmarks/queries.py TASK_FOLDER [NAME=VALUE ...]

Fits the task's target domain with these options. The item columns for filters, and the 100,000 users for `audience`,
are generated. Text is encoded before the clock starts. Times are medians, on one thread.
"""

import sys
import tempfile
import time

import numpy as np
import polars as pl
from tasks import Task

import thawrec
from thawrec.config import read_assignments
from thawrec.models.scorer import Eligible
from thawrec.ranking.people import known
from thawrec.ranking.request import prepare
from thawrec.text.encoders import named_encoder

USERS, EVENTS_EACH = 100_000, 10
EXACT = 10_000  # a list this long compares every item exactly


class Remembering:
    """Keeps the encoder's own time out of the figures."""

    def __init__(self, encoder):
        self.name, self._encoder, self._known = encoder.name, encoder, {}

    def encode(self, texts):
        if (key := tuple(texts)) not in self._known:
            self._known[key] = self._encoder.encode(texts)
        return self._known[key]


def medians(calls, arguments):
    """Seconds per call. The calls take turns, so that a busy machine slows them alike."""
    times = {name: [] for name in calls}
    for start in [0, *range(0, len(arguments), 25)]:
        for name, call in calls.items():
            for argument in arguments[start : start + 25]:
                began = time.perf_counter()
                call(argument)
                times[name].append(time.perf_counter() - began)
    return {name: float(np.median(seconds[25:] or seconds)) for name, seconds in times.items()}


def seconds(call):
    began = time.process_time()
    call()
    return time.process_time() - began


def scorer_alone(rec, users):
    """What the scorer does for these users, with its inputs made beforehand."""
    view, batch = prepare(rec.state, {}).view, known(rec.state, users).batch()
    eligible = Eligible(view.mask, view.size, batch.starts, batch.barred)
    return lambda: rec.scorer.score(batch.queries, rec.scorer.candidates(batch.queries, eligible, 100))


def requests(rec, users, words):
    tops = {user: rec.recommend(user, k=20).items for user in users}
    histories = {user: rec.history(user)["item"].to_list()[-10:] for user in users}
    timed = {user: [{"item": item, "type": "view"} for item in items] for user, items in histories.items()}
    alone = {user: scorer_alone(rec, [user]) for user in users}
    many = rec.item_table()["item"].sample(1000, seed=0).to_list()
    calls = {
        "recommend": lambda user: rec.recommend(user).items,
        "  its scorer alone": lambda user: alone[user](),
        "unknown user": lambda user: rec.recommend("nobody").items,
        "history of 10": lambda user: rec.recommend(history=histories[user]).items,
        "  with types": lambda user: rec.recommend(history=timed[user]).items,
        "  after the user's own": lambda user: rec.recommend(user, history=histories[user]).items,
        "where": lambda user: rec.recommend(user, where={"price": {"<": 50}}).items,
        "where, 1 in 1000": lambda user: rec.recommend(user, where={"author": 7}).items,
        "exclude 20": lambda user: rec.recommend(user, exclude=tops[user]).items,
        "exclude 1,000": lambda user: rec.recommend(user, exclude=many).items,
        "allow 20": lambda user: rec.recommend(user, allow=tops[user]).items,
        "allow 1,000": lambda user: rec.recommend(user, allow=many).items,
        "cap": lambda user: rec.recommend(user, cap={"author": 1}).items,
        "new_slots": lambda user: rec.recommend(user, new_slots=2).items,
        "offset 10": lambda user: rec.recommend(user, offset=10).items,
        "offset 60": lambda user: rec.recommend(user, offset=60).items,
        "rank 20": lambda user: rec.rank(user, tops[user]).items,
        "similar": lambda user: rec.similar(tops[user][0]).items,
        "  by together": lambda user: rec.similar(tops[user][1], by="together").items,
        "  by text": lambda user: rec.similar(tops[user][2], by="text").items,
        "explain": lambda user: rec.explain(user, tops[user][0]).items,
        "recommend, explained": lambda user: rec.recommend(user, explain=True).because,
    }
    dense = {"search": lambda user: rec.search(words, user).items}
    times = medians(calls, users) | medians(dense, users[:50])  # apart, since it empties the processor's caches
    for name, each in times.items():
        print(f"{name:<26}{each * 1e6:8.0f} us {each / times['recommend']:6.2f} x recommend")
    exact = [set(rec.similar(tops[user][0], by="text", k=EXACT).items[:10]) for user in users[:100]]
    found = [
        len(best & set(rec.similar(tops[user][0], by="text").items)) for user, best in zip(users, exact, strict=False)
    ]
    print(f"similar by text finds {np.mean(found) / 10:.1%} of the exact top 10")


def batches(rec):
    everyone = rec.users
    blocks = [scorer_alone(rec, everyone[start : start + 327]) for start in range(0, len(everyone), 327)]
    whole = min(seconds(lambda: rec.recommend_many().to_polars()) for _ in range(3)) / len(everyone)
    inner = min(seconds(lambda: [block() for block in blocks]) for _ in range(3)) / len(everyone)
    paged = min(seconds(lambda: rec.recommend_many(offset=60).to_polars()) for _ in range(2)) / len(everyone)
    print(
        f"{'recommend_many, per user':<26}{whole * 1e6:8.0f} us, {(whole - inner) * 1e6:.1f} of them outside the scorer"
    )
    print(f"{'  offset 60':<26}{paged * 1e6:8.0f} us {paged / whole:6.2f} x")


def changes(rec, items, text, words):
    ids, random = items["item"].to_numpy(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        rec.save(folder)
        print(f"{'load':<26}{seconds(lambda: thawrec.load(folder)) * 1e3:8.1f} ms")
        live, numbers = thawrec.load(folder, live=True), iter(range(10**6))
        calls = {
            "add one item": lambda _: rec.add_items([{"item": f"new{next(numbers)}", text: words}]),
            "update one price": lambda item: rec.add_items([{"item": item, "price": 5}]),
            "add one event": lambda item: rec.add_interactions([{"user": "someone", "item": item}]),
            "  journalled": lambda item: live.add_interactions([{"user": "someone", "item": item}]),
            "refresh, nothing new": lambda _: live.refresh(),
        }
        for name, each in medians(calls, list(ids[:50])).items():
            print(f"{name:<26}{each * 1e3:8.2f} ms")
    visitors = np.repeat(np.arange(USERS), EVENTS_EACH)
    events = pl.DataFrame({"user": visitors, "item": ids[random.integers(len(ids), size=len(visitors))].tolist()})
    events = events.with_columns(user=pl.format("visitor{}", "user")).sample(fraction=1, shuffle=True, seed=0)
    took = seconds(lambda: [rec.add_interactions(part) for part in events.iter_slices(10_000)])
    print(f"{'add events by 10,000':<26}{len(events) / took:8,.0f} a second")
    calls = {"audience": rec.audience, "audience of a draft": lambda _: rec.audience(text=words)}
    for name, each in medians(calls, list(ids[:10])).items():
        print(f"{name:<26}{each * 1e3:8.1f} ms for {len(rec.users):,} users")


def main(task, assignments):
    domain, random = task.target, np.random.default_rng(0)
    items, text = pl.read_parquet(task.items[domain]), task.text[domain]
    items = items.with_columns(
        price=random.integers(100, size=len(items)), author=random.integers(1000, size=len(items))
    )
    options = {"threads": 1} | read_assignments(assignments)
    rec = thawrec.fit(task.interactions[domain], items, text=text, **options)
    if encoder := named_encoder(options.get("encoder", "minilm"), 1):
        rec.state.items.corpus.encoder = Remembering(encoder)
    words = items[text[0]].drop_nulls()[0]
    rec.add_items(items.head(200).with_columns(item="copy of " + pl.col("item")))
    print(rec)
    requests(rec, [str(user) for user in random.choice(rec.users, 300)], words)
    batches(rec)
    changes(rec, items, text[0], words)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    main(Task(sys.argv[1]), sys.argv[2:])
