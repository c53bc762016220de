"""The two compiled ends of every request: from users to queries, and from scores to lists."""

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import kernel

_MAGNITUDE, _INFINITY = 0x7FFFFFFF, 0x7F800000


@kernel
def _strength(weight: np.float32) -> np.float32:
    """As dataset.strength, with a short cut for the usual plain event."""
    return weight if weight == 1 else np.log2(np.float32(1) + weight)


@kernel
def _records(base: Array, base_bounds: Array, late: Array, late_bounds: Array, user: int) -> Array:
    if user < 0:
        return base[:0]
    if base_bounds[user, 1] > base_bounds[user, 0]:
        return base[base_bounds[user, 0] : base_bounds[user, 1]]
    return late[late_bounds[user, 0] : late_bounds[user, 1]]


@kernel
def gather(
    base: Array, base_bounds: Array, late: Array, late_bounds: Array, users: Array, at_fit: int, now: int, also: Array
) -> tuple[Array, ...]:
    """The fields of Queries; what each user has seen, with `also`; and the rows of the users who like nothing."""
    total = 0
    for user in users:
        total += len(_records(base, base_bounds, late, late_bounds, user))
    starts, barred_starts = np.zeros(len(users) + 1, np.int64), np.zeros(len(users) + 1, np.int64)
    items, weights, times = np.empty(total, np.int32), np.empty(total, np.float32), np.empty(total, np.int64)
    barred, numbers, cold = np.empty(total + len(users) * len(also), np.int32), users.copy(), np.empty_like(users)
    events = bars = colds = 0
    for row, user in enumerate(users):
        likes = False
        for record in _records(base, base_bounds, late, late_bounds, user):
            items[events], times[events] = record.item, record.time
            weights[events] = _strength(record.weight)
            likes |= record.weight > 0
            events += 1
            if record.seen_until > now:
                barred[bars] = record.item
                bars += 1
        for item in also:
            barred[bars] = item
            bars += 1
        starts[row + 1], barred_starts[row + 1] = events, bars
        if user >= at_fit:
            numbers[row] = -1
        if not likes:
            cold[colds] = row
            colds += 1
    return starts, items, weights, times, numbers, barred_starts, barred[:bars], cold[:colds]


@kernel
def _sorted_keys(units: Array, bits: Array, pick: Array, place: Array) -> Array:
    """One integer per candidate that sorts by falling score and then by (domain, id). NaN counts as lowest."""
    keys, count = np.empty(len(units), np.int64), 0
    for column, unit in enumerate(units):
        if unit >= 0:
            size = np.int64(bits[column]) & _MAGNITUDE
            rank = _INFINITY if size > _INFINITY else size if bits[column] < 0 else -size
            keys[count] = (rank << 32) + place[pick[unit]]
            count += 1
    keys = keys[:count]
    keys.sort()
    return keys


@kernel
def _fits(row: int, chosen: Array, codes: Array, caps: Array) -> bool:
    for column in range(len(caps)):
        code, count = codes[column, row], 0
        if code >= 0:
            for other in chosen:
                count += codes[column, other] == code
            if count >= caps[column]:
                return False
    return True


@kernel
def choose(
    units: Array,
    scores: Array,
    pick: Array,
    place: Array,
    order: Array,
    is_new: Array,
    codes: Array,
    caps: Array,
    new_slots: int,
    k: int,
    limit: int,
    counts: Array,
    rows: Array,
    row_scores: Array,
) -> tuple[Array, bool, bool]:
    """Extend each list in `rows` from its `counts` towards `limit`, with the best of its `units` that the caps allow.

    Returns the new counts, whether any list is short of `rows`, and whether any got down to its lowest score.
    """
    bits, row_bits, counts = scores.view(np.int32), row_scores.view(np.int32), counts.copy()
    short = bottomed = False
    for user in range(len(units)):
        keys, count = _sorted_keys(units[user], bits[user], pick, place), counts[user]
        spent = np.zeros(len(keys), np.bool_)
        spent[1:] = keys[1:] == keys[:-1]
        best = best_new = 0
        while count < limit:
            at = len(keys)
            if new_slots and is_new[rows[user, count - count % k : count]].sum() < (count % k + 1) * new_slots // k:
                while best_new < len(keys) and (spent[best_new] or not is_new[order[keys[best_new] & _MAGNITUDE]]):
                    best_new += 1
                at = best_new
            if at == len(keys):
                while best < len(keys) and spent[best]:
                    best += 1
                at = best
            if at == len(keys):
                break
            spent[at], row, rank = True, order[keys[at] & _MAGNITUDE], keys[at] >> 32
            bottomed |= rank == keys[-1] >> 32
            if not len(caps) or _fits(row, rows[user, :count], codes, caps):
                rows[user, count], row_bits[user, count] = row, -rank if rank <= 0 else rank - _MAGNITUDE - 1
                count += 1
        counts[user] = count
        short |= count < rows.shape[1]
    return counts, short, bottomed


@kernel
def abroad(starts: Array, items: Array, weights: Array, unit_domain: Array, row_domain: Array, rows: Array) -> Array:
    """1 for each of a user's `rows` in a domain where they like nothing, and else 0."""
    found = np.ones(rows.shape, np.uint8)
    for user in range(len(rows)):
        for column in range(rows.shape[1]):
            for event in range(starts[user + 1] - 1, starts[user] - 1, -1):
                if weights[event] > 0 and unit_domain[items[event]] == row_domain[rows[user, column]]:
                    found[user, column] = 0
                    break
    return found


@kernel
def affinities(
    base: Array, base_bounds: Array, late: Array, late_bounds: Array, pull: Array, count: int, item: int, now: int
) -> Array:
    """Each user's sum of `pull` over their likes, by the root of how many; -inf if none, or if they've seen `item`."""
    sums = np.full(count, -np.inf, np.float32)
    for user in range(count):
        total, mass, seen = np.float32(0), np.float32(0), False
        for record in _records(base, base_bounds, late, late_bounds, user):
            total += _strength(record.weight) * pull[record.item]
            mass += _strength(record.weight)
            seen |= record.item == item and record.seen_until > now
        if mass > 0 and not seen:
            sums[user] = total / np.sqrt(mass)
    return sums
