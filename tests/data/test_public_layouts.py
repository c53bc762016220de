"""Generated rows in the layouts of well-known public data sets."""

import gzip
import json

import pytest


def packed(*records):
    return gzip.compress("".join(json.dumps(record) + "\n" for record in records).encode())


FLAGS = "|0" * 19


@pytest.mark.parametrize(
    ("ratings", "films"),
    [
        (
            "userId,movieId,rating,timestamp\n1,10,4.5,964982703\n1,20,1.0,964982704\n",
            'movieId,title,genres\n10,"Été, The (1995)",Comedy|Drama\n20,Two (1996),Drama\n',
        ),
        (
            "1::10::5::964982703\n1::20::1::964982704\n",
            '10::Été, The (1995)::Comedy|Drama\n20::"Two": More (1996)::Drama\n'.encode("latin-1"),
        ),
        (
            "1\t10\t5\t964982703\n1\t20\t1\t964982704\n",
            f"10|Été, The (1995)|01-Jan-1995||http://example.org/a{FLAGS}\n20|Two||||0{FLAGS[2:]}\n".encode("latin-1"),
        ),
        (
            "user_id:token\titem_id:token\trating:float\ttimestamp:float\n1\t10\t5\t964982703\n1\t20\t1\t964982704\n",
            "item_id:token\tmovie_title:token_seq\trelease_year:token\tclass:token_seq\n"
            "10\tÉté, The (1995)\t1995\tComedy Drama\n20\tTwo\t1996\tDrama\n",
        ),
    ],
    ids=["movielens", "movielens-1m", "movielens-100k", "recbole"],
)
def test_films(ratings, films, write, read):
    tables = read(write(ratings, "ratings"), write(films, "films"))
    assert tables.events.select("user", "item", "time", "weight").rows() == [
        ("1", "10", 964982703 * 10**9, 1),
        ("1", "20", 964982704 * 10**9, 0),
    ]
    assert tables.items["item"].to_list() == ["10", "20"]
    assert tables.items["_text"][0] in (
        "Été, The (1995)",
        "Été, The (1995). Comedy, Drama",
        "Été, The (1995). Comedy Drama",
    )


def test_amazon_2018(write, read):
    review = {"overall": 5.0, "verified": True, "reviewTime": "09 1, 2016", "reviewerID": "A1", "asin": "0000000001"}
    review |= {"reviewerName": "x", "reviewText": "Fine <br>glue", "summary": "Good", "unixReviewTime": 1472688000}
    glue = {"category": ["Crafts"], "tech1": "<table>a b c d</table>", "description": ["<p>Holds &amp; dries</p>", ""]}
    glue |= {"title": "Glue", "also_buy": ["B000000002"], "brand": "Acme", "feature": [], "rank": ["#1 in Crafts"]}
    glue |= {"details": {}, "date": "<div>", "price": "$1,212.99", "asin": "0000000001", "imageURL": ["https://x/y"]}
    tape = glue | {
        "asin": "B000000002",
        "rank": "3 in Crafts (",
        "price": ".a-box{margin:0}",
        "date": "",
        "details": {"a": 1},
    }
    reviews = packed(review, review | {"overall": 1.0, "asin": "B000000002", "style": {"Size:": " S"}, "vote": "2"})
    tables = read(write(reviews, "r.json.gz"), write(packed(glue, glue, tape), "m.json.gz"), review_column="reviewText")
    assert tables.events.select("item", "time", "weight", "review").row(0) == (
        "0000000001",
        1472688 * 10**12,
        1,
        "Fine glue",
    )
    assert tables.items["_text"].to_list() == ["Glue. Holds & dries. Crafts. Acme"] * 2
    assert tables.items["price"].to_list() == [1212.99, None]
    assert "_published" not in tables.items
    ratings = read(write("0000000001,A1B2C3D4E5F6G,5.0,1472688000\n"))
    assert ratings.events.select("user", "item").rows() == [("A1B2C3D4E5F6G", "0000000001")]


def test_amazon_2023(write, read):
    review = {"rating": 4.0, "title": "Nice", "text": "So nice", "images": [{"small_image_url": "https://x"}]}
    review |= {"asin": "B1", "parent_asin": "P1", "user_id": "AG", "timestamp": 1588687728923, "helpful_vote": 0}
    soap = {"main_category": "Beauty", "title": "Soap", "average_rating": 4.8, "features": ["Mild"], "price": None}
    soap |= {"description": ["One.", "Two."], "images": [{"thumb": "https://x"}], "store": "Acme", "categories": []}
    soap |= {"details": {"Brand": "Acme", "Sizes": {"a": 1}}, "parent_asin": "P1", "bought_together": None}
    items = packed(soap, soap | {"parent_asin": "P2", "price": 3.5}, soap | {"parent_asin": "P3", "price": "—"})
    tables = read(write(packed(review), "r.jsonl.gz"), write(items, "m.jsonl.gz"))
    assert tables.events.select("user", "item", "time").rows() == [("AG", "P1", 1588687728923 * 10**6)]
    assert tables.items["_text"][0] == "Soap. One., Two.. Beauty. Acme. Mild"
    assert tables.items["price"].to_list() == [None, 3.5, None]


def test_recboles_genres_are_a_list(write, read):
    films = write("item_id:token\tclass:token_seq\ttitle:token_seq\n10\tComedy Drama\tA B\n20\tDrama\tC\n")
    items = read([{"user": "u", "item": "10"}], films).items
    assert items.select("class", "title").rows() == [(["Comedy", "Drama"], "A B"), (["Drama"], "C")]
