"""Lists for many users, a block of them at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

from thawrec.parallel import blocks, map_threads
from thawrec.ranking.lists import DEPTH, recommended
from thawrec.ranking.people import known
from thawrec.ranking.reasons import because
from thawrec.ranking.request import ListOptions, prepare, whole
from thawrec.ranking.results import Lists
from thawrec.ranking.users import as_asked, everyone, stored_user, user_ids
from thawrec.state.state import State

CANDIDATES_PER_BLOCK = 2**15  # users times shortlist: enough to hide Python's costs, few enough to stay in cache
Block = tuple[Sequence[str], Lists, list[str] | None]  # users, their lists, and each row's reasons if asked for


def recommended_blocks(state: State, users: Any, threads: int | None, options: ListOptions) -> Iterator[Block]:
    domain, separate = options.get("domain"), state.recipe.data.separate_users
    with state.gate:
        prepared = {state.revision: prepare(state, options)}
        request = prepared[state.revision]
        state.catalogue.ids.names  # noqa: B018 (made under the gate, since results read it outside)
        if users is None:
            keys = state.histories.users.series.gather(everyone(state, domain)).to_list()
            names = as_asked(state, keys, domain)
        else:
            names = user_ids(state, users)
            keys = [stored_user(state, name, domain) for name in names] if separate else names

    def work(part: slice) -> Block:
        with state.gate:  # a block at a time, so that a long job doesn't hold writers up
            own = prepared.get(state.revision) or prepare(state, options)
            people = known(state, keys[part])
            lists = recommended(state, people, own)
            why = because(state, people.batch().queries, lists) if options.get("explain") else None
            return names[part], lists, why

    size = max(1, CANDIDATES_PER_BLOCK // (2 * max(DEPTH, min(request.offset + request.k, request.view.size))))
    parts = blocks(len(names), size) or [slice(0)]
    threads = state.recipe.options.threads if threads is None else whole("threads", threads, 1)
    return map_threads(work, parts, threads, "Recommending" if len(parts) > 100 else "")
