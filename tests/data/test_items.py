"""Item tables: text, typed columns, publication times, vectors and updates."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from thawrec.data.prose import clean, with_text
from thawrec.errors import InputError
from thawrec.text.words import split_words


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        ("<p>One</p><p>t<b>wo</b>&nbsp;&amp; three<br/>four</p>", "One two & three four"),
        ('<style>p {color: red}</style><a href="x?a=1">Link</a><!-- no --><script>x()</script>', "Link"),
        ("&lt;p&gt;Caf&amp;eacute;&lt;/p&gt;", "Café"),
        ("x < 5 and y > 3, a<b and c>d, R&D &copy=1", "x < 5 and y > 3, a<b and c>d, R&D &copy=1"),
        ("\x1b[32mCafe\u0301\x1b[0m\0 \t b", "Café b"),
        ("nan", ""),
    ],
)
def test_clean(raw, text):
    assert clean(raw) == text


def words(text):
    return split_words(pl.Series(["plain", text, None])).to_list()[1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't STOP-me now2", ["don", "t", "stop", "me", "now2"]),
        ("Café CAFE\u0301 ｃａｆｅ Straße Acme™", ["cafe", "cafe", "cafe", "strasse", "acme"]),
        ("Йод и Ёж", ["йод", "и", "ёж"]),
        ("हिन्दी किताब", ["हिन्दी", "किताब"]),
        ("iPhone手机", ["iphone", "手", "手机", "机"]),
        ("ｶﾒﾗ・バッグ", ["カメ", "メラ", "バッ", "ッグ"]),
    ],
)
def test_words(text, expected):
    assert words(text) == expected


@pytest.mark.parametrize(
    ("query", "about", "other"),
    [
        ("耳机", "无线蓝牙耳机降噪", "不锈钢保温水杯"),
        ("カメラ", "新型デジタルカメラを発売", "おいしい緑茶の入れ方"),
        ("กาแฟ", "เครื่องชงกาแฟอัตโนมัติ", "รองเท้าวิ่งผู้ชาย"),
        ("커피", "커피를 마시다", "운동화가 좋다"),
    ],
)
def test_a_word_is_found_inside_unspaced_text(query, about, other):
    assert words(query)
    assert set(words(query)) <= set(words(about))
    assert not set(words(query)) & set(words(other))


def test_prose_is_chosen_and_told(catalogue):
    row = {"blurb": "A long walk by the sea", "url": "https://example.org/a b c", "colour": "red", "tags": ["x", "y"]}
    tables = catalogue([row | {"item": "a", "Product Name": "Walk", "price": 3}, {"item": "b"}])
    assert tables.items["_text"].to_list() == ["Walk. x, y. A long walk by the sea", ""]
    assert any("'Product Name', 'tags', 'blurb'" in note for note in tables.notes)
    assert "1 items have no text." in tables.notes


def test_given_text_may_be_in_only_some_domains(read):
    logs = {domain: [{"user": "u", "item": "a"}] for domain in ("books", "films", "songs")}
    items = {
        "books": [{"item": "a", "title": "T", "summary": "S", "author": "A"}],
        "films": [{"item": "a", "Title": "F"}],
        "songs": [{"item": "a", "name": "N"}],
    }
    for text in (["title", "summary"], "title,summary"):
        assert read(logs, items, text=text).items["_text"].to_list() == ["T. S", "F", "N"]
    assert read(logs, items, text={"books": "author"}).items["_text"].to_list() == ["A", "F", "N"]
    with pytest.raises(InputError, match=r"text column 'titel'. Did you mean 'title'"):
        read(logs, items, text="titel")


def test_text_of_items_added_to_a_model_without_an_item_table(catalogue, add):
    fitted = catalogue(None)
    assert with_text(add(fitted, items=[{"item": "b", "title": "New"}]).items, fitted.options)["_text"][0] == "New"


CSV = """item;title;price;in_stock;tags;genre;zip;size;pages;sold;authors
a;1984;1.299,50 €;TRUE;x, y;Drama|Crime;01234;38;1.200;t;['A, B', "O'C"]
b;2001;n/a;no;;Drama;12345;XL;90;f;[]
"""


def test_columns_of_a_csv_get_their_types(catalogue, write):
    assert catalogue(write(CSV)).items.drop("domain", "_text").rows() == [
        ("a", "1984", 1299.5, True, ["x", "y"], ["Drama", "Crime"], "01234", "38", 1200, True, ["A, B", "O'C"]),
        ("b", "2001", None, False, None, ["Drama"], "12345", "XL", 90, False, []),
    ]


@pytest.mark.parametrize("cell", ["R&B;Soul", "R&B|Soul", "R&amp;B|Soul", "R&amp;B; Soul", "R&amp;B, Soul"])
def test_an_ampersand_does_not_hide_a_lists_separator(cell, catalogue):
    assert catalogue([{"item": "a", "genres": cell}]).items["genres"].to_list() == [["R&B", "Soul"]]


def test_tomorrows_file_gets_the_same_types_and_names(catalogue, write, add):
    fitted = catalogue(write(CSV))
    later = add(fitted, items=write("SKU;In Stock;GENRE;zip;size;price\nc;1;Crime;99999;40;1.250\n"))
    row = {"item": "c", "in_stock": True, "genre": ["Crime"], "zip": "99999", "size": "40", "price": 1250}
    assert later.items.drop("domain").to_dicts() == [row]
    with pytest.raises(InputError, match="row 1: 'many' in column 'pages' is not a number"):
        add(fitted, items=[{"item": "c", "pages": "many"}])


def test_a_comma_that_could_mean_either_asks(catalogue, write):
    path = write("item;price\na;1,250\n")
    with pytest.raises(InputError, match=r"'1,250'.*option decimal"):
        catalogue(path)
    assert [catalogue(path, decimal=mark).items["price"][0] for mark in ("comma", "point")] == [1.25, 1250]


def test_types_can_be_given_and_clashes_become_text(read, catalogue, write):
    assert catalogue(write("item,code\na,17\n"), column_types={"code": "text"}).items["code"][0] == "17"
    logs = {"x": [{"user": "u", "item": "a"}], "y": [{"user": "u", "item": "a"}]}
    items = {
        "x": [{"item": "a", "size": 3, "kind": ["k"], "n": 1}],
        "y": [{"item": "a", "size": "XL", "kind": "m", "n": 1.5}],
    }
    assert read(logs, items).items.select("size", "kind", "n").rows() == [("3", ["k"], 1), ("XL", ["m"], 1.5)]


def test_reserved_names_do_not_collide(catalogue, add):
    fitted = catalogue([{"item": "a", "domain": "example.org", "_text": "x", "title": "T"}], text="title")
    row = {"domain": "default", "item": "a", "item_domain": "example.org", "item_text": "x", "title": "T", "_text": "T"}
    assert fitted.items.to_dicts() == [row]
    assert add(fitted, items=[{"item": "b", "domain": "example.com"}]).items["item_domain"][0] == "example.com"


def test_repeated_items_keep_their_latest_values(catalogue, write):
    tables = catalogue(write("item,title,price\na,Old,1\nb,B,2\na,New,\n"))
    assert tables.items.select("item", "title", "price").rows() == [("b", "B", 2), ("a", "New", 1)]
    assert [dropped.rows.tolist() for dropped in tables.dropped] == [[2]]


def test_an_update_has_only_what_was_sent(catalogue, add):
    fitted = catalogue([{"item": "a", "title": "T", "price": 1, "published": "2024-01-01"}])
    assert add(fitted, items={"item": "a", "price": 2}).items.columns == ["domain", "item", "price"]
    later = add(fitted, items=[{"item": "a", "price": 3}, {"item": "a", "title": "U"}])
    assert later.items.select("price", "title").rows() == [(3, "U")]
    with pytest.raises(InputError, match=r"row 2.*names no item"):
        add(fitted, items=[{"item": "a"}, {"title": "T"}])


@pytest.mark.parametrize("value", ["14/03/2024", date(2024, 3, 14), 1710374400])
def test_publication_times(value, catalogue, add):
    fitted = catalogue([{"item": "a", "published_at": value}, {"item": "b"}])
    assert fitted.items["_published"].to_list() == [1710374400 * 10**9, None]
    assert fitted.items["published_at"][0] == datetime(2024, 3, 14)
    assert add(fitted, items=[{"item": "c", "published_at": value}]).items["_published"][0] == 1710374400 * 10**9
    with pytest.raises(InputError, match=r"'soon'.*is not a time"):
        add(fitted, items=[{"item": "c", "published_at": "soon"}])


def test_vectors(catalogue, write, add):
    sources = [
        write('item,v\na,"[0.5, -1e0]"\nb,\n', "json.csv"),
        write("item,v\na,[ 0.5 -1. ]\nb,[]\n", "numpy.csv"),
        [{"item": "a", "v": [0.5, -1]}, {"item": "b"}],
        pd.DataFrame({"item": ["a", "b"], "v": [np.array([0.5, -1], np.float32), None]}),
        pl.DataFrame({"item": ["a", "b"], "v": pl.Series([[0.5, -1.0], None], dtype=pl.Array(pl.Float64, 2))}),
    ]
    for source in sources:
        fitted = catalogue(source, vector_column="v")
        assert fitted.items.columns == ["domain", "item", "_vector", "_text"]
        assert fitted.items["_vector"].dtype == pl.Array(pl.Float32, 2)
        assert fitted.items["_vector"].to_list() == [[0.5, -1], None]
    assert add(fitted, items=[{"item": "c", "v": [1, 2]}]).items["_vector"].to_list() == [[1, 2]]
    for bad, message in (([1.0], "does not have 2 numbers"), ([1.0, float("nan")], "not a list of finite numbers")):
        with pytest.raises(InputError, match=f"row 2.*{message}"):
            catalogue([{"item": "a", "v": [1.0, 2.0]}, {"item": "b", "v": bad}], vector_column="v")


def test_cells_of_another_type_in_an_update(catalogue, add):
    fitted = catalogue([{"item": "a", "author": "Ann", "price": 1}])
    later = add(fitted, items=[{"item": "a", "author": ["Ann", "Bo"]}, {"item": "b", "author": "Cy"}])
    assert later.items["author"].to_list() == ["Ann, Bo", "Cy"]
    with pytest.raises(InputError, match="'True' in column 'price' is not a number"):
        add(fitted, items=[{"item": "a", "price": True}])


def test_numbered_tags_are_alike_in_any_source(catalogue, write):
    rows = [{"item": "a", "tags": [3, 14]}]
    for source in (rows, pl.DataFrame(rows), write("item,tags\na,3|14\n")):
        assert catalogue(source).items.select("tags", "_text").rows() == [(["3", "14"], "3, 14")]
