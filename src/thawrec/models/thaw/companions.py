"""The items that the same people like."""

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import kernel
from thawrec.models.thaw.edges import TEXT_WEIGHT, unpacked
from thawrec.models.thaw.peers import PEERS
from thawrec.models.thaw.request import Net, history_of, links_of
from thawrec.neighbours.top import top

MIXED = 16  # anchors that stand in for an item without likes


@kernel
def companions(net_fields: tuple, starts: Array, columns: Array, values: Array, item: int) -> tuple[Array, Array]:
    """An anchor's row of `together`; for another item, a mix of those of the anchors that its text is regressed on."""
    net = Net(*net_fields)
    sources, weights = np.full(1, item, np.int32), np.ones(1, np.float32)
    if item + 1 >= len(starts) or starts[item] == starts[item + 1]:
        late = int(net.slots[item] >= len(net.vectors))
        (numbers, ends), run = links_of(net)[late], history_of(net, sources, weights).runs[late, 0]
        first, stop = np.int64(run[0]) + PEERS * late, np.int64(run[1])
        sources, weights = np.empty(stop - first, np.int32), np.empty(stop - first, np.float32)
        for place in range(len(sources)):
            sources[place], weights[place] = ends[first + place, -1], unpacked(numbers[first + place, TEXT_WEIGHT])
    mixed, size, longest = top(weights, MIXED, 0.0), 0, 0
    for place in mixed:
        longest = max(longest, starts[sources[place] + 1] - starts[sources[place]])
    room = 2 * longest * len(mixed) + 1
    places, found, sums = np.zeros(room, np.int32), np.empty(room, np.int32), np.zeros(room, np.float32)
    for place in mixed:
        for entry in range(starts[sources[place]], starts[sources[place] + 1]):
            slot = np.uint32(columns[entry]) * np.uint32(2654435761) % np.uint32(room)
            while places[slot] and found[places[slot] - 1] != columns[entry]:
                slot = (slot + np.uint32(1)) % np.uint32(room)
            if not places[slot]:
                found[size], places[slot], size = columns[entry], size + 1, size + 1
            sums[places[slot] - 1] += weights[place] * values[entry] * (columns[entry] != item)
    best = top(sums[:size], longest, 0.0)
    for place, entry in enumerate(best):  # they are in order, so none is overwritten before its turn
        found[place], sums[place] = found[entry], sums[entry]
    return found[: len(best)], sums[: len(best)]
