"""Interaction tables into events."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from thawrec.arrays import Array
from thawrec.data import clocks, customs, feedback
from thawrec.data.context import Context
from thawrec.data.dates import date_order
from thawrec.data.ids import as_ids, has_own_users
from thawrec.data.names import key, missing, samples
from thawrec.data.numbers import as_booleans, as_numbers, decimal_mark, unread
from thawrec.data.options import in_domain, listed
from thawrec.data.prose import clean_cells
from thawrec.data.table import Table, blank
from thawrec.data.tables import EVENT_SCHEMA, FOREVER, NEVER, REVIEW
from thawrec.data.times import as_times
from thawrec.data.visitors import find_placeholders, owners
from thawrec.errors import InputError, unknown

ROLES = ("user", "session", "item", "time", "type", "rating", "weight", "review")
_ID_ROLES = ("user", "session", "item", "type")
_MOST_TYPES = 1000


@dataclass
class Log:
    """One domain's interactions, with a column for each role that some file has."""

    domain: str
    table: Table
    names: dict[str, str]  # what the user calls each role's column
    times: pl.Series | None = None

    def get(self, role: str) -> pl.Series | None:
        """Under the user's name, for messages."""
        return self.table.frame[role].alias(self.names[role]) if role in self.names else None


def gather(domain: str, tables: list[Table], partner: Collection[str], context: Context) -> Log:
    """Find each table's columns and put the tables end to end. `partner` is as in `names.find`."""
    renamed, names = [], dict[str, str]()
    for table in tables:
        found = {role: context.column(role, table, domain, partner if role == "item" else ()) for role in ROLES}
        if not found["user"] and (not context.later or context.option("user_column", domain) == found["session"]):
            found |= {"user": found["session"], "session": None}  # a log of sessions alone
            context.settle("user_column", domain, found["user"])
        if found["session"] == found["user"]:
            found["session"] = None
        for role in ("user", "item"):
            if not found[role] and not (role == "user" and found["session"]):
                raise missing(role, table.frame.columns, table.name)
        table = _with_dates(table, found, domain, context)
        if not context.later:
            _look_at_the_rest(table, found, domain, context)
        roles = {role: name for role, name in found.items() if name}
        context.describe(table, roles)
        columns = [
            (as_ids(table.frame[name], table) if role in _ID_ROLES else table.frame[name]).alias(role)
            for role, name in roles.items()
            if role in ROLES
        ]
        renamed.append(table.with_frame(pl.DataFrame(columns)))
        names |= roles
    return Log(domain, Table.join(renamed), names)


def _look_at_the_rest(table: Table, found: dict[str, str | None], domain: str, context: Context) -> None:
    """Event types show by their values, whatever their column is called. Other columns that may matter get a note."""
    rest = [column for column in table.frame if column.name not in found.values() and column.count()]
    if context.option("type_column", domain) is None:
        for column in rest:
            cells = column.drop_nulls().head(200)
            promotion = column.has_nulls() and set(map(key, map(str, cells))) == {"sale"}
            if column.dtype == pl.String and not promotion and 2 * sum(map(feedback.is_usual, cells)) > len(cells):
                found["type"] = context.settle("type_column", domain, column.name)
    lacking = ["time"] * (not found["time"]) + ["type", "rating"] * (not found["type"] and not found["rating"])
    options = [f"{role}_column" for role in lacking if context.option(f"{role}_column", domain) is None]
    if options and (unused := [column.name for column in rest if column.name != found["type"]]):
        context.notes.append(f"{table.name}: {samples(unused)} not used (see the options {', '.join(options)}).")


def _with_dates(table: Table, found: dict[str, str | None], domain: str, context: Context) -> Table:
    """Where the time column has no dates, join it to the column that has, or else take that one in its place."""
    time = found["time"]
    if not time or context.calendar is False or context.option("time_unit", domain):
        return table
    if (date := clocks.date_column(table.frame, time)) is None:
        return table
    if (times := clocks.joined(table, date, time)) is not None:
        found["date"] = date
        return table.with_frame(table.frame.with_columns(times))
    if context.later or not in_domain(context.options.time_column, domain):
        found["time"] = context.detected.setdefault("time_column", {})[domain] = date
    return table


def read_events(logs: list[Log], context: Context) -> pl.DataFrame:
    if not context.later:
        find_placeholders([log.table.frame["user"] for log in logs], context)
    for log in logs:
        _identify(log, context)
    _read_times(logs, context)
    weights = [_weights(log, context) for log in logs]
    kinds = [_types(log) for log in logs]
    types = sum((counts for counts, _ in kinds), Counter[str]())
    if not context.later:
        customs.settle_returns({log.table.name: counts for log, (counts, _) in zip(logs, kinds, strict=True)}, context)
    frames = [_events(log, *kind, weight, context) for log, kind, weight in zip(logs, kinds, weights, strict=True)]
    if not context.later:
        _check_types(types, context)
    elif strange := [name for name in types if not feedback.Meaning(name, context.options).known]:
        context.notes.append(f"These event types have no weight of their own and count 1: {samples(strange)}.")
    return frames[0] if len(frames) == 1 else pl.concat(frames or [EVENT_SCHEMA.to_frame()], how="diagonal")


def _identify(log: Log, context: Context) -> None:
    """Give each row its owner, and drop those that lack one or an item."""
    log.table = context.with_items(log.table, log.names["item"])
    users = owners(log.get("user"), log.get("session"), context).alias("user")
    if has_own_users(log.domain, context.options):
        users = (f"{log.domain}/" + users).alias("user")
    log.table = log.table.with_frame(log.table.frame.with_columns(users))
    if users.has_nulls():
        log.table = context.drop(log.table, users.is_null(), "no user or session (empty, or a placeholder)")


def _read_times(logs: list[Log], context: Context) -> None:
    kinds = {}
    for log in logs:
        if (column := log.get("time")) is not None:
            order = context.option("date_order", log.domain) or context.settle(
                "date_order", log.domain, date_order(column)
            )
            unit = context.option("time_unit", log.domain)
            times, clock = as_times(column, log.table, order, unit, context.calendar)
            if times.null_count() < len(times):
                log.times, kinds[clock != "position"] = times, log
                context.local |= clock == "local"
    if context.later:
        return
    if len(kinds) > 1:
        raise InputError(
            f"{kinds[True].table.name} has calendar times, but {kinds[False].table.name} has small numbers. Give their "
            f'unit with the option time_unit, or leave them out with time_column.{kinds[False].domain}="".'
        )
    context.calendar = True in kinds
    if not kinds:
        return
    if not context.calendar:
        context.notes.append("The times are small numbers, so they give only the order of events (option time_unit).")
    earliest = min(log.times.min() for log in logs if log.times is not None)  # type: ignore[type-var]
    for log in logs:
        times = blank(len(log.table.frame), None, pl.Int64) if log.times is None else log.times
        if times.has_nulls():
            context.notes.append(f"{log.table.name}: {times.null_count():,} rows have no time and count as the oldest.")
        log.times = times.fill_null(earliest)


def _events(log: Log, names: Counter[str], types: Array, weights: Array | None, context: Context) -> pl.DataFrame:
    frame, options = log.table.frame, context.options
    count = len(frame)
    ratings, least = _ratings(log, context)
    times = blank(count, None, pl.Int64) if log.times is None else log.times
    starts = times.fill_null(0).to_numpy() if options.seen else 0
    meanings = [feedback.Meaning(name, options) for name in [*names, None]]
    weight, goal, until = feedback.judge(meanings, types, ratings, weights, starts, least)
    columns = [frame["user"], blank(count, log.domain, pl.String, "domain"), frame["item"], times.alias("time")]
    columns += [pl.Series("weight", weight), pl.Series("goal", goal), pl.Series("seen_until", until)]
    if "review" in frame:
        columns.append(pl.Series(REVIEW, clean_cells(frame["review"]), pl.String))
    return pl.DataFrame(columns)


def _types(log: Log) -> tuple[Counter[str], Array]:
    """How often each type occurs, and each event's type by its place among them; one further for none."""
    column = log.get("type")
    if column is None or not len(column):
        return Counter(), np.zeros(len(log.table.frame), np.uint8)
    names = column.drop_nulls().unique().sort().to_list()
    if len(names) > _MOST_TYPES:
        raise InputError(
            f"{log.table.name}: column {column.name!r} has {len(names):,} values, too many to be types of event. "
            'Name another with the option type_column, or none with type_column="".'
        )
    types = column.cast(pl.Enum(names)).to_physical().cast(pl.UInt16).fill_null(len(names)).to_numpy()
    return Counter(dict(zip(names, np.bincount(types).tolist(), strict=False))), types


def _numbers(column: pl.Series, log: Log, context: Context) -> pl.Series:
    frame = log.table.frame
    mark = context.option("decimal", log.domain) or context.settle(
        "decimal", log.domain, decimal_mark(frame[role] for role in ("rating", "weight") if role in frame)
    )
    return as_numbers(column, log.table, mark)


def _ratings(log: Log, context: Context) -> tuple[Array | None, float]:
    """The ratings, with NaN for none, and the lowest that is a like."""
    column = log.get("rating")
    if column is None:
        return None, 0
    ratings = _numbers(column, log, context)
    log.table.refuse(ratings.is_infinite(), column, "is not a rating.")
    if column.dtype == pl.Boolean or ratings.null_count() > column.null_count():  # true and false fit any scale
        verdicts = (as_booleans(column).cast(pl.Float64) - 0.5) * np.inf
        ratings = verdicts if column.dtype == pl.Boolean else ratings.zip_with(ratings.is_not_null(), verdicts)
        problem = 'is not a rating. To read the table without ratings, set the option rating_column="".'
        log.table.refuse(unread(column, ratings), column, problem)
    if not context.later and feedback.zero_is_unrated(ratings):
        context.settle("unrated", log.domain, 0.0)
    if (unrated := context.option("unrated", log.domain)) is not None:
        ratings = ratings.set((ratings == unrated).fill_null(False), None)
    if context.later:
        return ratings.to_numpy(), feedback.min_rating(context.options, log.domain)
    least, scale = feedback.least_liked(ratings)
    reason = "as given" if context.option("min_rating", log.domain) is not None else f"taken as {scale}"
    least = context.settle("min_rating", log.domain, least)
    rule = f"{least:g} or more ({reason}; option min_rating)" if ratings.is_finite().any() else "true"
    context.notes.append(
        f"{log.table.name}: a like is a rating of {rule} in column {column.name!r}. "
        f"The {int((ratings < least).sum()):,} lower ones count as seen, not as liked."
        + ("" if unrated is None else f" A rating of {unrated:g} counts as none (option unrated).")
    )
    return ratings.to_numpy(), least


def _weights(log: Log, context: Context) -> Array | None:
    """The weights. They may change the log's types too: an impression that was clicked is a click."""
    column = log.get("weight")
    if column is None:
        return None
    weights = _numbers(column, log, context)
    if column.dtype == pl.String:  # only an empty cell is no weight
        filled = column.str.strip_chars().fill_null("") != ""
        if weights.null_count() > column.null_count():
            weights = weights.zip_with(weights.is_not_null(), as_booleans(column).cast(pl.Float64))
        weights = weights.fill_null(np.nan).set(~filled, None)
    problem = 'is not a weight, which is a finite number, 0 or more. To ignore the column, set weight_column="".'
    log.table.refuse(~((weights >= 0) & (weights <= feedback.MOST_WEIGHT)), column, problem)
    if not context.later:
        empty = f"; {weights.null_count():,} empty cells count 1" if weights.has_nulls() else ""
        context.notes.append(f"{log.table.name}: events are weighted by column {column.name!r}{empty}.")
    if "type" in log.names:
        types, weights = customs.reconciled(log.table.frame["type"], weights, column.name)
        log.table = log.table.with_frame(log.table.frame.with_columns(types))
    return weights.fill_null(1).to_numpy()


def _check_types(types: Counter[str], context: Context) -> None:
    """Refuse options that can have no effect, and say what each type counts for."""
    options, present = context.options, {key(name) for name in types}
    for name in listed(options.goal):
        if key(name) not in present:
            raise unknown("event type in the option goal:", name, sorted(types))
    cooldowns = {"": options.seen} if isinstance(options.seen, str) else options.seen
    for name, value in cooldowns.items():
        if NEVER < feedback.cooldown(value) < FOREVER and not context.calendar:
            raise InputError("A cooldown in the option seen needs interactions with calendar times.")
        if feedback.Meaning(name, options).dislike and feedback.cooldown(value) != FOREVER:
            raise InputError(f"{name!r} is a dislike, so its items stay seen. Take it out of the option seen.")
    named = [name for name in [*options.weights, *listed(options.dislikes), *cooldowns] if name]
    if absent := [name for name in named if key(name) not in {*present, *customs.RETURNS}]:
        context.notes.append(
            f"No event has the type {samples(absent)} that the options name. Found: {samples(types, 20) or 'none'}."
        )
    rules = []
    for name, count in types.most_common(20):
        meaning = feedback.Meaning(name, options)
        rule = (
            "a dislike"
            if meaning.dislike
            else f"weight {meaning.weight:g}" + " (not a known type)" * (not meaning.known)
        )
        rules.append(
            f"{samples([name])} {count:,} times, {rule}" + ", the goal" * (meaning.goal and bool(options.goal))
        )
    if rules:
        context.notes.append(f"Event types (options weights, dislikes, goal): {'; '.join(rules)}.")
