"""The same two tables, saved in many ways, give the same events and items."""

import bz2
import csv
import gzip
import io
import json
import lzma
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from thawrec.data.options import DataOptions
from thawrec.data.reading import read_tables
from thawrec.data.table import MOST_CELL_BYTES
from thawrec.errors import InputError

CLICKS = [
    ["user", "item", "time", "weight"],
    ["José", "007", "2024-03-14 10:15:00", 1.5],
    ["NA", "9007199254740993", "2024-03-15 11:00:30", 1200.0],
    ["null", "007", "2024-03-25 23:59:59", 2.25],
]
ITEMS = [
    ["item", "title", "price", "in_stock"],
    ["007", 'Café "stories", vol. 2;\nnew', 12.5, True],
    ["9007199254740993", "Über – Zürich €", 1299.99, False],
]


def assert_clean(tables):
    times = [int(datetime.fromisoformat(row[2]).replace(tzinfo=UTC).timestamp()) * 10**9 for row in CLICKS[1:]]
    expected = [(user, item, time, weight) for (user, item, _, weight), time in zip(CLICKS[1:], times, strict=True)]
    assert tables.events.select("user", "item", "time", "weight").rows() == expected
    assert tables.items.select(ITEMS[0]).rows() == [tuple(row) for row in ITEMS[1:]]
    assert tables.items["_text"].to_list() == ['Café "stories", vol. 2; new', "Über – Zürich €"]
    assert tables.calendar


def text(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return file.getvalue()


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def lines(rows):
    return "".join(json.dumps(record) + "\n" for record in records(rows))


def numbers(rows, spell):
    return [[spell(cell) if isinstance(cell, float) else cell for cell in row] for row in rows]


def saved(rows, method):
    file = io.BytesIO()
    getattr(pl.DataFrame(records(rows)), method)(file)
    return file.getvalue()


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return file.getvalue()


SWAP = str.maketrans(",.", ".,")
WAYS = {
    "plain": text,
    "semicolons": lambda rows: text(rows, delimiter=";"),
    "tabs": lambda rows: text(rows, delimiter="\t"),
    "bars": lambda rows: text(rows, delimiter="|"),
    "all quoted": lambda rows: text(rows, quoting=csv.QUOTE_ALL),
    "backslash quotes": lambda rows: text(rows, quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "space after separator": lambda rows: text(rows, delimiter="\1", quoting=csv.QUOTE_ALL).replace("\1", ", "),
    "windows line ends": lambda rows: text(rows).replace("\n", "\r\n"),
    "old mac line ends": lambda rows: text(rows).replace("\n", "\r"),
    "no last line end": lambda rows: text(rows).rstrip(),
    "bom": lambda rows: text(rows).encode("utf-8-sig"),
    "utf-16": lambda rows: text(rows, delimiter="\t").encode("utf-16"),
    "utf-16 without bom": lambda rows: text(rows).encode("utf-16-le"),
    "windows-1252": lambda rows: text(rows).encode("cp1252"),
    "decimal commas": lambda rows: text(numbers(rows, lambda n: f"{n:g}".translate(SWAP)), delimiter=";"),
    "thousands points": lambda rows: text(numbers(rows, lambda n: f"{n:,g}".translate(SWAP)), delimiter=";"),
    "thousands commas": lambda rows: text(numbers(rows, lambda n: f"{n:,g}")),
    "empty rows": lambda rows: text([[], rows[0], [], rows[1], [""] * 4, *rows[2:], [], []]),
    "title": lambda rows: text([["Export, March"], ["User", "admin"], [], *rows], delimiter=";"),
    "separator hint": lambda rows: "sep=;\n" + text(rows, delimiter=";"),
    "totals": lambda rows: text([*rows, ["Total", "", "", ""]]),
    "repeated header": lambda rows: text([*rows[:2], rows[0], *rows[2:]]),
    "trailing separator": lambda rows: text([rows[0], *([*row, ""] for row in rows[1:])]),
    "index column": lambda rows: pd.DataFrame(records(rows)).to_csv(),
    "gzip": lambda rows: gzip.compress(text(rows).encode()),
    "bzip2, fastest": lambda rows: bz2.compress(text(rows).encode(), 1),
    "xz": lambda rows: lzma.compress(text(rows).encode()),
    "json": lambda rows: json.dumps(records(rows), indent=2),
    "json in an object": lambda rows: json.dumps({"count": 3, "data": records(rows)}),
    "json of pandas": lambda rows: pd.DataFrame(records(rows)).to_json(),
    "json of pandas, split": lambda rows: pd.DataFrame(records(rows)).to_json(orient="split"),
    "json lines": lambda rows: lines(rows).replace("\n", "\n\n"),
    "json lines, gzip": lambda rows: gzip.compress(lines(rows).encode("utf-8-sig")),
    "parquet": lambda rows: saved(rows, "write_parquet"),
    "arrow": lambda rows: saved(rows, "write_ipc"),
    "excel": lambda rows: workbook(Notes=[["Read me"]], Data=[[], ["Export"], [], *rows]),
}


@pytest.mark.parametrize("way", WAYS)
def test_files(way, write, read):
    assert_clean(read(write(WAYS[way](CLICKS), "clicks [1].dat"), write(WAYS[way](ITEMS), "items#1.dat")))


@pytest.mark.parametrize(
    "make",
    [
        pl.DataFrame,
        pl.LazyFrame,
        pd.DataFrame,
        pa.Table.from_pylist,
        list,
        iter,
        lambda rows: pd.DataFrame(rows).set_index("item"),
        lambda rows: pd.DataFrame(rows).astype("category"),
        lambda rows: pd.DataFrame(rows).convert_dtypes(),
        lambda rows: pl.DataFrame(rows).cast({pl.String: pl.Categorical}),
        lambda rows: pl.DataFrame(rows).to_dict(as_series=False),
        lambda rows: [pl.DataFrame(rows[:1]), pd.DataFrame(rows[1:])],
    ],
)
def test_tables_in_memory(make, read):
    assert_clean(read(make(records(CLICKS)), make(records(ITEMS))))


def test_folder_and_glob_keep_the_order_of_their_parts(write, read, tmp_path):
    write(text(CLICKS[:2]), "log/part-2.csv")
    write(saved([CLICKS[0], *CLICKS[2:]], "write_parquet"), "log/part-10.parquet")
    for name in ("_SUCCESS", ".part-2.csv.crc", "README.md"):
        write("not data", f"log/{name}")
    write("", "log/part-11.csv")
    assert_clean(read(tmp_path / "log", records(ITEMS)))
    assert_clean(read(f"{tmp_path}/log/part-*", records(ITEMS)))


def test_partition_folders_are_columns(write, read, tmp_path):
    write("user,item\nu,a\n", "log/event=purchase/0.csv")
    write("user,item\nu,b\n", "log/event=view/0.csv")
    assert read(tmp_path / "log").events["weight"].to_list() == [5, 1]


def test_one_workbook_with_both_tables_and_real_dates(write, read):
    clicks = [CLICKS[0], *([user, item, datetime.fromisoformat(time), n] for user, item, time, n in CLICKS[1:])]
    path = write(workbook(Clicks=clicks, Shop=ITEMS), "book.xlsx")
    assert_clean(read(path, path))
    path = write(workbook(March=[["user", "item"], [17, 123456789012345]], April=CLICKS), "two.xlsx")
    assert read(f"{path}#March").events.select("user", "item").rows() == [("17", "123456789012345")]
    with pytest.raises(InputError, match=r"name the sheet.*'March', 'April'"):
        read(path)


def test_sqlite(tmp_path, read):
    path = tmp_path / "my shop.db"
    with closing(sqlite3.connect(path)) as connection, connection:
        for name, rows in {"clicks": CLICKS, "goods": ITEMS}.items():
            connection.execute(f"CREATE TABLE {name} ({', '.join(rows[0])})")
            connection.executemany(f"INSERT INTO {name} VALUES (?, ?, ?, ?)", rows[1:])
    assert_clean(read(path, path))
    assert_clean(read(f"sqlite:///{path}#SELECT * FROM clicks WHERE weight >= 1 AND user != '#'", f"{path}#goods"))
    with pytest.raises(InputError, match="no such table: click"):
        read(f"{path}#click")
    with pytest.raises(InputError, match="readonly"):
        read(f"{path}#DELETE FROM clicks WHERE user IN (SELECT user FROM clicks) RETURNING *")


@pytest.mark.parametrize("title", ["® of", "þú 5€", "Niño book", "Crème brûlée à l’œil"])
def test_short_western_files_are_not_taken_for_another_script(title, write, catalogue):
    tables = catalogue(write(f"item,title\na,{title}\nb,red maps\n".encode("cp1252")))
    assert tables.items["title"][0] == title
    assert any("Windows-1252" in note for note in tables.notes)


@pytest.mark.parametrize("title", ["floracraft styrofoam猫", "_#0$z$Z0", "b€ñ½ü"])
def test_valid_utf_8_is_never_taken_for_another_encoding(title, write, catalogue):
    assert catalogue(write(f"item,title\na,{title}\n")).items["title"][0] == title


@pytest.mark.parametrize(
    ("title", "encoding"),
    [
        ("Война и мир, роман Льва Толстого", "cp1251"),
        ("吾輩は猫である、夏目漱石の小説", "shift_jis"),
        ("Zażółć gęślą jaźń", "windows-1250"),
    ],
)
def test_other_encodings_must_be_named(title, encoding, write, catalogue):
    path = write(f"item;title\na;{title}\n".encode(encoding))
    with pytest.raises(InputError, match="option encoding"):
        catalogue(path)
    assert catalogue(path, encoding=encoding).items["title"][0] == title


def test_stray_quotes_stay_in_their_rows(write, catalogue):
    assert catalogue(write('item,title\na,5" nail\nb,x\nc,6"\n')).items["title"].to_list() == ['5" nail', "x", '6"']
    assert catalogue(write('item\ttitle\na\t"Cats" live\nb\tx\n')).items["title"].to_list() == ['"Cats" live', "x"]
    swallowed = write('item\ttitle\tprice\na\t"Hello\t1\nb\tx\t2\nc\tMonitor 27"\t3\n')
    assert catalogue(swallowed).items["title"].to_list() == ['"Hello', "x", 'Monitor 27"']


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("part", ["user,item\nu,a\n", '"user","item"\r\n"u","a"\r\n', '{"user": "u", "item": "a"}\n'])
def test_joined_files_that_each_have_a_bom(encoding, part, write, read):
    assert read(write(part.encode(encoding) * 2)).events["item"].to_list() == ["a", "a"]


def test_files_without_a_header_or_with_spaces(write, read):
    assert read(write("u1;a\nu2;b\n"), header="user,item").events["item"].to_list() == ["a", "b"]
    assert read(write("user item\nu1 a\nu2  b\n")).events["item"].to_list() == ["a", "b"]
    assert read(write("user;item;Price, in EUR\nu1;a;1,5\n")).events["item"].to_list() == ["a"]


@given(
    st.lists(st.text('ab ,;|"\\\n\t', min_size=1).map(lambda cell: f"x{cell}y"), min_size=1), st.sampled_from(",;\t")
)
def test_any_cells_survive_standard_csv(tmp_path_factory, cells, separator):
    path = tmp_path_factory.mktemp("csv") / "log.csv"
    path.write_text(text([["user", "item"], *([cell, cell] for cell in cells)], delimiter=separator))
    assert read_tables(path, None, DataOptions()).events.select("user", "item").rows() == [(c, c) for c in cells]


def half(data):
    return data[: len(data) // 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user,item\n", "no usable rows"),
        ("user,item,time\nu,a,1\nu,b", "cut off"),
        ('user,item\nu,a\nu,"b\nu,c\n', "line 3 has a quote that is not closed"),
        ("user,item\nu,a\nu,b,c\n", "line 3 has 3 cells, but the header has 2"),
        ("user,item\nu,a,c\nu,b\n", "line 2 has 3 cells"),
        ("user,item,time\nu,a,1700000000\nu,b,17000", "row 3: '17000' in column 'time' is not a time"),
        (half(gzip.compress(text(CLICKS).encode())), "damaged or cut off"),
        (half(saved(CLICKS, "write_parquet")), "damaged or cut off"),
        (half(workbook(Data=CLICKS)), "damaged workbook"),
        (lines(CLICKS)[:-9], "line 3 is not valid JSON"),
        (json.dumps(records(CLICKS))[:-9], "not valid JSON"),
        ("[[1, 2], [3, 4]]", "each row must be an object"),
        (b"SQLite format 3\0" + bytes(200), "not a database"),
        ("user,item\nu,été\nu,über\nu,café".encode()[:-1], "line 4 is damaged, cut off"),
        (bytes(range(256)) * 8, "damaged, or not text"),
        ('{"user": "u", "item": "a", "x": ' + "[" * 70 + "]" * 70 + "}", "nested more than 64"),
        ('{"user": "u", "item": "a", "x": ' + "[" * 10**5 + "]" * 10**5 + "}", "nested more than 64"),
        ("user,item\nu," + "x" * (MOST_CELL_BYTES + 1) + "\n", "row 2.*limit of 16 MB"),
        ('user,item\nu,"' + "x" * (MOST_CELL_BYTES + 1), "line 2.*limit of 16 MB"),
        ("user,item" + ",x" * 50_000 + "\n", "limit is 5,000"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_broken_files_are_named_with_their_cause(content, message, write, read):
    with pytest.raises(InputError, match=message):
        read(write(content))


def test_sources_that_are_not_there(read, tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="give a path"):
        read(17)
    with pytest.raises(InputError, match="no interactions"):
        read(None)
