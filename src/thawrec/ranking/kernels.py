"""The two compiled ends of every request: from users to queries, and from scores to lists."""

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import kernel, loop, step
from thawrec.neighbours.top import place_among
from thawrec.ranking.results import OTHER_DOMAINS

_MAGNITUDE, _INFINITY, _SPENT = 0x7FFFFFFF, 0x7F800000, 2**63 - 1


@loop
def _strength(weight: np.float32) -> np.float32:
    """As dataset.strength, with a short cut for the usual plain event."""
    return weight if weight == 1 else np.log2(np.float32(1) + weight)


@step
def _records(base: Array, base_bounds: Array, late: Array, late_bounds: Array, user: int) -> Array:
    if user < 0:
        return base[:0]
    if base_bounds[user, 1] > base_bounds[user, 0]:
        return base[base_bounds[user, 0] : base_bounds[user, 1]]
    return late[late_bounds[user, 0] : late_bounds[user, 1]]


@kernel
def gather(
    base: Array, base_bounds: Array, late: Array, late_bounds: Array, users: Array, at_fit: int, now: int, also: Array
) -> tuple[Array, Array, Array, int]:
    """The users' queries, and what each has seen, with `also`, which has a row for each user or one for all.

    Returning an array costs more than cutting one, so they come end to end: the starts, those of the barred, and the
    times; the users, items and barred; and the weights. Last is how many users like nothing.
    """
    size, total = len(users), 0
    for user in users:
        total += len(_records(base, base_bounds, late, late_bounds, user))
    longs, weights = np.zeros(2 * size + 2 + total, np.int64), np.empty(total, np.float32)
    ints = np.empty(size + 2 * total + size * also.shape[1], np.int32)
    starts, barred_starts, times = longs[: size + 1], longs[size + 1 :], longs[2 * size + 2 :]
    numbers, items, barred = ints[:size], ints[size:], ints[size + total :]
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
        for item in also[row % len(also)]:
            barred[bars] = item
            bars += 1
        starts[row + 1], barred_starts[row + 1] = events, bars
        numbers[row] = user if user < at_fit else -1
        colds += not likes
    return longs, ints[: size + total + bars], weights, colds


@kernel
def unbarred(units: Array, starts: Array, barred: Array) -> Array:
    """`units`, which are in rising order, once for each query, with -1 in place of its barred ones."""
    found = np.empty((len(starts) - 1, len(units)), np.int32)
    for row in range(len(found)):
        for column in range(len(units)):
            found[row, column] = units[column]
        for item in barred[starts[row] : starts[row + 1]]:
            column = place_among(units, item)
            if column >= 0:
                found[row, column] = -1
    return found


@loop
def _seed(tree: Array) -> None:
    """A knockout tournament among the keys in the second half of `tree`. The least ends up at 1.

    Lists are far shorter than their shortlists, and this finds each next row without a sort or a branch.
    """
    for node in range(len(tree) // 2 - 1, 0, -1):
        tree[node] = min(tree[np.uint64(2 * node)], tree[np.uint64(2 * node + 1)])


@loop
def _retire(tree: Array) -> int:
    """Take the winner out, and return its place among the keys."""
    one, node, leaves = np.uint64(1), np.uint64(1), np.uint64(len(tree) // 2)
    while node < leaves:
        node = (node << one) + np.uint64(tree[node << one] != tree[1])
    place, key = np.int64(node - leaves), _SPENT
    tree[node] = key
    while node > one:
        key = min(key, tree[node ^ one])
        node >>= one
        tree[node] = key
    return place  # type: ignore[return-value]


@loop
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
    offered: Array, offered_scores: Array, place: Array, is_new: Array, codes: Array, caps: Array,
    new_slots: int, k: int, begun: int, reach: int, counts: Array, rows: Array, scores: Array,
) -> tuple[bool, bool]:  # fmt: skip
    """Extend each list in `rows` from `begun` rows towards `reach`, with the best `offered` rows that the caps allow.

    Returns whether any list is short of `rows`, and whether any got down to its lowest score.
    """
    bits, width, limit = offered_scores.view(np.int32), offered.shape[1], min(reach, rows.shape[1])
    every, new = np.full(2 * width + 2, _SPENT), np.full(2 * width + 2 if new_slots else 2, _SPENT)
    short = bottomed = False
    for user in range(len(offered)):
        lowest = last = last_new = -_SPENT
        for column in range(width):
            # An integer that sorts by falling score and then by (domain, id). NaN counts as lowest.
            row, size = offered[user, column], np.int64(bits[user, column]) & _MAGNITUDE
            rank = _INFINITY if size > _INFINITY else size if bits[user, column] < 0 else -size
            every[width + 1 + column] = (rank << 32) + place[np.uint32(max(row, 0))] if row >= 0 else _SPENT
            lowest = max(lowest, int(rank) if row >= 0 else lowest)
        _seed(every)
        if new_slots:
            for column in range(width):
                new[width + 1 + column] = every[width + 1 + column] if is_new[offered[user, column]] else _SPENT
            _seed(new)
        count = min(counts[user], begun)
        while count < limit and every[1] != _SPENT:
            owed = (count % k + 1) * new_slots // k if new_slots and new[1] != _SPENT else 0
            for earlier in range(count - count % k if owed else count, count):
                owed -= is_new[rows[user, earlier]]
            key = new[1] if owed > 0 else every[1]
            column = _retire(new) if owed > 0 else _retire(every)
            row = offered[user, column]
            # Keys come in rising order among the new and among the rest, so one that doesn't rise was met before.
            if new_slots and is_new[row]:
                met, last_new = key <= last_new, max(key, last_new)
            else:
                met, last = key == last, key
            if not met and (not len(caps) or _fits(row, rows[user, :count], codes, caps)):
                rows[user, count], scores[user, count] = row, offered_scores[user, column]
                count, bottomed = count + 1, bottomed or key >> 32 == lowest
        counts[user] = count
        short |= count < rows.shape[1]
    return short, bottomed


@kernel
def uncapped(mask: Array, units: Array, rows: Array, chosen: Array, codes: Array, caps: Array) -> Array:
    """`mask` without those of its `units`, listed as `rows`, that the caps don't allow beside `chosen`."""
    mask = mask.copy()
    for column in range(len(caps)):
        values, most = codes[column], 0
        for row in chosen:
            most = max(most, values[row] + 1)
        room = np.full(most + 1, caps[column])  # the last is for every other value, and for none
        for row in chosen:
            room[values[row]] -= values[row] >= 0
        for index in range(len(units)):
            value = min(np.uint32(values[np.uint32(rows[index])]), np.uint32(most))
            mask[np.uint32(units[index])] &= room[value] > 0
    return mask


@kernel
def mark_abroad(
    starts: Array, items: Array, weights: Array, unit_domain: Array, row_domain: Array, rows: Array, bases: Array
) -> None:
    """Set `bases` to OTHER_DOMAINS for each of a user's `rows` in a domain where they like nothing."""
    for user in range(len(rows)):
        for column in range(rows.shape[1]):
            for event in range(starts[user + 1] - 1, starts[user] - 1, -1):
                if weights[event] > 0 and unit_domain[items[event]] == row_domain[rows[user, column]]:
                    break
            else:
                bases[user, column] = OTHER_DOMAINS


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
