from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thawrec.data.options import DataOptions
from thawrec.data.reading import read_tables
from thawrec.data.times import as_duration, as_time
from thawrec.errors import InputError

S = 10**9
MIDNIGHT = int(datetime(2024, 3, 14, tzinfo=UTC).timestamp())
T = MIDNIGHT + 18 * 3600 + 5 * 60


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (T, T * S),
        (float(T), T * S),
        (T * 1000 + 123, T * S + 123_000_000),
        (T * 10**6 + 1, T * S + 1000),
        (T * S + 1, T * S + 1),
        (f"{T}.123456789", T * S + 123_456_789),
        (f"{T},5", T * S + S // 2),
        ("2024-03-14T18:05:00Z", T * S),
        ("2024-03-14 18:05", T * S),
        ("2024-03-14T20:05:00.123456789+02:00", T * S + 123_456_789),
        ("2024-03-14 13:05:00-05", T * S),
        ("2024-03-14 18:05:00 UTC", T * S),
        ("2024-03-14 19:05:00 +0100", T * S),
        ("20240314T180500Z", T * S),
        ("2024/03/14 18:05:00", T * S),
        ("14.03.2024 18:05", T * S),
        ("14.03.24, 18:05", T * S),
        ("3/14/2024 6:05 PM", T * S),
        ("Thu, 14 Mar 2024 18:05:00 GMT", T * S),
        ("Thu Mar 14 18:05:00 +0000 2024", T * S),
        ("March 14th, 2024 at 6:05pm", T * S),
        ("14-MAR-24", MIDNIGHT * S),
        ("03 14, 2024", MIDNIGHT * S),
        ("2024年3月14日", MIDNIGHT * S),
        (20240314, MIDNIGHT * S),
        (2024031418, (T - 300) * S),
        ("202403141805", T * S),
        (14032024, MIDNIGHT * S),
        (20240314180500, T * S),
        (45365.75347222222, T * S),
        (date(2024, 3, 14), MIDNIGHT * S),
        (datetime(2024, 3, 14, 20, 5, tzinfo=timezone(timedelta(hours=2))), T * S),
        (pd.Timestamp(T * S + 1, tz="Asia/Tokyo"), T * S + 1),
        (np.datetime64(T * S + 1, "ns"), T * S + 1),
    ],
)
def test_spellings(value, expected, read):
    for source in (
        [{"user": "u", "item": "a", "time": value}],
        pd.DataFrame({"user": "u", "item": "a", "time": [value]}),
    ):
        tables = read(source)
        assert tables.calendar
        assert tables.events["time"][0] == expected
    assert as_time(value, DataOptions(), True) == expected


SPELLINGS = ["%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p", "%d %B %Y %H:%M:%S+0000"]


@given(st.lists(st.tuples(st.integers(10**9, 4 * 10**9), st.sampled_from([*SPELLINGS, "s", "ms"])), min_size=1))
def test_a_column_may_mix_spellings(times):
    def spell(time, how):
        return {"s": f"{time}", "ms": f"{time}000"}.get(how) or datetime.fromtimestamp(time, UTC).strftime(how)

    log = pl.DataFrame({"user": "u", "item": "a", "time": [spell(*time) for time in times]})
    assert read_tables(log, None, DataOptions(date_order="dmy")).events["time"].to_list() == [t * S for t, _ in times]


def test_swappable_day_and_month(log, add):
    with pytest.raises(InputError, match=r"row 2: '01/02/2024'.*date_order"):
        log(time=["01/01/2024", "01/02/2024"])
    with pytest.raises(InputError, match="date_order"):
        log(time=["24-03-14"])
    assert log({"date_order": "ymd"}, time=["24-03-14"]).events["time"][0] == MIDNIGHT * S
    march_4 = (MIDNIGHT - 10 * 86400) * S
    assert log({"date_order": "mdy"}, time=["03/04/2024"]).events["time"][0] == march_4
    fitted = log(time=["04/03/2024", "14/03/2024"])
    assert fitted.events["time"].to_list() == [march_4, MIDNIGHT * S]
    assert add(fitted, [{"user": "u", "item": "a", "time": "04/03/2024"}]).events["time"][0] == march_4
    with pytest.raises(InputError, match=r"'03/14/2024'.*date_order is dmy"):
        add(fitted, [{"user": "u", "item": "a", "time": "03/14/2024"}])


@pytest.mark.parametrize("bad", ["soon", "2024-02-30", "9999-12-31", "2024-03-14 10:00 EST", "17", "1e400", "9" * 30])
def test_what_is_no_time_is_named(bad, log):
    with pytest.raises(InputError, match=f"row 2: '{bad}'"):
        log(time=["2024-03-14", bad])
    with pytest.raises(InputError):
        as_time(bad, DataOptions(), True)


def test_positions_and_gaps(log, read):
    positions = log(timestamp=[0, 12, 3])
    assert not positions.calendar
    assert positions.events["time"].to_list() == [0, 12, 3]
    assert log({"time_unit": "s"}, time=[0.5, 12.0]).events["time"].to_list() == [S // 2, 12 * S]
    assert log(time=[T + 1, None, 0, T]).events["time"].to_list() == [(T + 1) * S, T * S, T * S, T * S]
    assert log(user=["u"]).events["time"].to_list() == [None]
    with pytest.raises(InputError, match="time_unit"):
        read({"a": [{"user": 1, "item": 1, "time": T}], "b": [{"user": 1, "item": 1, "time": 3}]})


def days(first, count, step=1):
    return [first + timedelta(step * number) for number in range(count)]


def as_days(tables):
    return tables.events["time"].cast(pl.Datetime("ns")).dt.date().to_list()


@pytest.mark.parametrize(
    "spelling", ["%y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%y-%m-%d", "%d-%m-%y", "%y.%m.%d", "%d%m%Y", "%m%d%Y"]
)
@pytest.mark.parametrize(
    "dates", [days(date(2024, 3, 14), 2), days(date(2023, 11, 5), 90), days(date(2009, 1, 1), 400, 13)]
)
def test_the_dates_show_which_end_is_the_year(spelling, dates, log, add):
    fitted = log(date=[day.strftime(spelling) for day in dates])
    assert as_days(fitted) == dates
    later = date(2025, 4, 3)
    assert as_days(add(fitted, [{"user": "u", "item": "a", "date": later.strftime(spelling)}])) == [later]


@pytest.mark.parametrize(
    "dates", [["24/03/05"], [f"15/{month:02}/{year}" for year in (23, 24) for month in range(1, 13)]]
)
def test_swappable_day_and_year(dates, log):
    with pytest.raises(InputError, match=r"day and year either way round.*date_order"):
        log(date=dates)


def test_digits_without_separators(log):
    assert as_days(log(date=[5032024, 14032024])) == [date(2024, 3, 5), date(2024, 3, 14)]
    assert as_days(log(date=[20240314, 0])) == [date(2024, 3, 14)] * 2
    with pytest.raises(InputError, match="day and month either way round"):
        log(date=["05032024"])
    for epoch in (range(2024030500, 2025030500, 997), range(1999010100, 1999010110)):
        assert log(time=list(epoch)).events["time"].to_list() == [time * S for time in epoch]
    assert not log(time=list(range(1012024, 1013024))).calendar


@pytest.mark.parametrize("names", [("Date", "Time"), ("order_date", "order_time"), ("event_date", "event_time")])
@pytest.mark.parametrize(
    "day", ["14.03.2024", "20240314", 20240314, 14032024, 45365, date(2024, 3, 14), "2024-03-14 00:00:00"]
)
def test_date_and_time_in_two_columns(names, day, log, add):
    for clock in ("18:05", "6:05 PM", "180500", 180500, "1805", time(18, 5), "1899-12-31 18:05:00"):
        fitted = log(**{names[0]: [day] * 2, names[1]: [None, clock]})
        assert fitted.events["time"].to_list() == [MIDNIGHT * S, T * S]
        assert fitted.local and not fitted.notes
    assert add(fitted, [{"user": "u", "item": "a", names[0]: day, names[1]: "18:05"}]).events["time"][0] == T * S


def test_small_numbers_beside_a_date(log, add):
    columns = {"date": ["2024-03-15", "2024-03-14"], "time": [35, 1290]}
    fitted = log(**columns)
    assert as_days(fitted) == [date(2024, 3, 15), date(2024, 3, 14)]
    assert "'time' not used" in fitted.notes[0]
    assert (
        add(fitted, [{"user": "u", "item": "a", "date": "2024-03-14", "time": 1805}]).events["time"][0] == MIDNIGHT * S
    )
    assert log({"time_column": "time"}, **columns).events["time"].to_list() == [35, 1290]
    assert log(date=["2024-03-14"], time=[T]).events["time"][0] == T * S
    assert log(date=["2024-03-14"], time=["053000"]).events["time"][0] == (MIDNIGHT + 19800) * S


def test_an_item_table_has_its_own_date_order(read, add):
    clicks = [{"user": "u", "item": "a", "date": "14/03/2024"}]
    items = [{"item": "a", "published": "3/4/2024"}, {"item": "b", "published": "3/14/2024"}]
    fitted = read(clicks, items)
    assert fitted.items["published"].to_list() == [datetime(2024, 3, 4), datetime(2024, 3, 14)]
    later = add(fitted, [clicks[0] | {"date": "3/4/2024"}], items[:1])
    assert (as_days(later), later.items["published"][0]) == ([date(2024, 4, 3)], datetime(2024, 3, 4))
    assert read(clicks, items[:1]).items["published"][0] == datetime(2024, 4, 3)


@pytest.mark.parametrize(
    ("naive", "zoned"),
    [
        ("2024-03-14 18:05", "2024-03-14T18:05:00Z"),
        ("14.03.2024", "Thu, 14 Mar 2024 18:05:00 GMT"),
        (datetime(2024, 3, 14), datetime(2024, 3, 14, tzinfo=timezone(timedelta(hours=2)))),
        (pd.Timestamp(T * S), pd.Timestamp(T * S, tz="Asia/Tokyo")),
        (date(2024, 3, 14), T),
        ("20240314", "2024-03-14 20:05+02:00"),
        (45365.75, T * 1000),
    ],
)
def test_times_without_a_zone_are_local(naive, zoned, read, add):
    def rows(*times):
        return [{"user": "u", "item": "a", "time": time} for time in times]

    fitted = read(rows(zoned, None))
    assert not fitted.local and not add(fitted, rows(zoned)).local and not read(rows(3)).local
    assert read(rows(naive)).local and add(fitted, rows(naive)).local
    if not isinstance(naive, float):
        both = read(rows(zoned, naive))
        assert both.local and both.events["time"][0] == fitted.events["time"][0]


def test_durations():
    assert (
        as_duration("48h") == as_duration("2 days") == as_duration("1d 24h") == as_duration(timedelta(2)) == 172800 * S
    )
    assert as_duration("1.5m") == 90 * S
    for bad in ("48", "-1d", "soon", "1 fortnight", "", 5, timedelta(-1)):
        with pytest.raises(InputError, match="not a duration"):
            as_duration(bad)
