"""A shop with books and films: variants, stock, repeat purchases, and customers who know only one section.

The shop is generated. Run it with `python examples/two_section_shop.py`.
"""

import polars as pl

import thawrec
from thawrec.generated import shop

files = shop()

# Each book comes in two formats, which share a parent_id. Customers have bought the paperback.
formats = pl.DataFrame({"format": ["paperback", "hardback"]})
books = files["books.items.csv"].join(formats, how="cross")
books = books.with_columns(parent_id="item", item=pl.format("{}-{}", "item", "format"))
purchases = files["books.clicks.csv"].with_columns(item=pl.format("{}-paperback", "item"), type=pl.lit("purchase"))
views = files["films.clicks.csv"].with_columns(type=pl.lit("view"))

rec = thawrec.fit(
    {"books": purchases, "films": views},
    items={"books": books, "films": files["films.items.csv"]},
    text=["title", "summary"],
    preset="fast",
    group="parent_id",  # one format of a book in a list, and none once either is bought
    seen={"view": "7d"},  # a film comes back a week after it was viewed
)

shelf = {"domain": "books", "where": {"in_stock": True, "price": {"<": 30}}, "cap": {"author": 2}, "k": 5}
before = rec.recommend("u1", **shelf)
print("Books for u1, in stock and under 30", before, sep="\n")

# A stock update names only the item and the column. The other format takes the place.
rec.add_items([{"item": before.items[0], "in_stock": False}], domain="books")
after = rec.recommend("u1", **shelf)
print(f"\nOnce {before.items[0]} sells out", after, sep="\n")

newcomer = rec.recommend("u600", explain=True, **shelf)
print("\nBooks for u600, who has only viewed films", newcomer, sep="\n")

print("\nFilms to show on the page of book b1", rec.similar("b1-hardback", domain="films", k=3), sep="\n")
