"""Who an event belongs to: its user, or else its session."""

import polars as pl

from thawrec.data.context import Context
from thawrec.data.names import samples
from thawrec.data.options import listed

_NOBODY = [
    *("anonymous", "anon", "anonymous user", "anonymoususer", "guest", "unknown", "undefined", "(not set)", "-"),
    *("not logged in", "logged out", "00000000-0000-0000-0000-000000000000"),
]
_SUSPECTS = ["null", "none", "nan", "na", "n/a", "\\n", "-1", "0"]  # real ids too, so only their size gives them away
_FEWEST_ROWS = 20


def _spellings(names: list[str]) -> list[str]:
    return [case(name) for name in names for case in (str, str.upper, str.title, str.capitalize)]


_USUAL_NOBODY = [*_spellings(_NOBODY), "AnonymousUser", "anonymousUser"]


def find_placeholders(users: list[pl.Series], context: Context) -> None:
    """Settle which user ids stand for nobody, unless the options do."""
    if context.options.anonymous is not None or not users:
        return
    everyone = pl.concat([column.rename("user") for column in users])
    suspects = everyone.filter(everyone.is_in([*_spellings(_SUSPECTS), "NaN"])).value_counts()
    suspects = suspects.filter(pl.col("count") >= _FEWEST_ROWS)
    if not len(suspects):
        return
    others = everyone.drop_nulls().value_counts().filter(~pl.col("user").is_in([*suspects["user"], *_USUAL_NOBODY]))
    counts = others["count"].to_numpy()
    if not len(counts):
        return
    # Numbering often starts at 0, so that id has to dwarf even the busiest user.
    huge = sorted(
        user for user, rows in suspects.rows() if rows > (3 * counts.max() if user == "0" else 5 * counts.mean())
    )
    if huge:
        context.change(anonymous=[*_NOBODY, *huge])
        context.notes.append(
            f"The user id {samples(huge)} has far more rows than a person would, "
            "so it is taken to mean nobody (option anonymous)."
        )


def owners(users: pl.Series | None, sessions: pl.Series | None, context: Context) -> pl.Series:
    """Each event's user; null where it has neither a user nor a session."""
    given = context.options.anonymous
    nobody = _USUAL_NOBODY if given is None else _spellings(listed(given))
    users, sessions = (_without(ids, nobody) for ids in (users, sessions))
    if users is not None and (sessions is None or not users.has_nulls()):
        return users
    assert sessions is not None
    # Session 17 is not user 17.
    taken = sessions.str.contains(r"^\d+$")
    if users is not None:
        taken |= sessions.is_in(users.drop_nulls().unique().implode())
    sessions = ("session:" + sessions).zip_with(taken.fill_null(False), sessions)
    if users is None:
        return sessions
    if visits := int((users.is_null() & sessions.is_not_null()).sum()):
        context.notes.append(f"{visits:,} interactions have no user, so their session stands in for one.")
    return users.zip_with(users.is_not_null(), sessions)


def _without(ids: pl.Series | None, nobody: list[str]) -> pl.Series | None:
    if ids is None or not (mask := ids.is_in(nobody)).any():
        return ids
    return ids.set(mask.fill_null(False), None)
