import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thawrec.arrays import Rows, Runs
from thawrec.models.activity import Activity

STEPS = st.lists(st.tuples(st.sampled_from(["append", "clear", "reload"]), st.lists(st.integers(0, 5), max_size=8)))


@given(STEPS)
def test_runs_behave_as_lists(steps):
    runs, lists = Runs.empty(np.empty(0, np.int64), 6), [[] for _ in range(6)]
    for number, (action, owners) in enumerate(steps):
        records = np.arange(len(owners)) + 100 * number
        if action == "append":
            runs.append(np.array(owners, int), records)
        elif action == "clear":
            runs.clear(np.array(owners, int))
        else:
            runs = Runs(runs.packed())
        for owner, record in zip(owners, records, strict=True):
            lists[owner] = {"append": [*lists[owner], record], "clear": [], "reload": lists[owner]}[action]
        assert [list(runs.take(np.array([owner]))[0]) for owner in range(6)] == lists


def test_rows_change_and_grow_without_touching_the_base():
    base = np.arange(6, dtype=np.float32).reshape(3, 2)
    base.flags.writeable = False
    rows = Rows(base)
    rows.put(np.array([3, 1]), np.array([[7, 7], [8, 8]]))
    rows.put(np.array([1]), np.array([[9, 9]]))
    for one in (rows, Rows(base, rows.added())):
        assert one[np.arange(4)].tolist() == [[0, 1], [9, 9], [4, 5], [7, 7]]
        assert one.products(np.ones((1, 2), np.float32)).tolist() == [[1, 18, 9, 14]]
    assert len(rows.added()["tail"]) == 2


def test_trends_halve_over_any_span():
    zeros = np.zeros(2, np.float32)
    arrays = {"likes": zeros, "trend": zeros, "born": np.zeros(2, int), "dated": zeros > 0}
    activity = Activity(arrays | {"clock": np.array([0, 0, 10]), "head_start": np.zeros(1)})
    for time in range(0, 5000, 10):  # far past what float32 could hold without moving the anchor
        activity.record(np.array([0]), np.ones(1, np.float32), np.array([time]))
    activity.record(np.array([1]), np.full(1, 3, np.float32), np.array([5000]))
    assert activity.trend * activity.fade == pytest.approx([1, 3], rel=1e-4)
    assert activity.likes.tolist() == [500, 3]
    assert activity.order.tolist() == [1, 0]
    activity.advance(10**6)
    activity.put(np.array([2]), np.array([0]))
    assert activity.popularity(np.arange(3)).argsort().tolist() == [2, 1, 0]  # after a long silence, by all likes
    assert activity.order.tolist() == [0, 1, 2]
