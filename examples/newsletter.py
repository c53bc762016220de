"""A newsletter: this week's new books for every subscriber with reasons, and whom to tell about a coming title.

The shop is generated. Run it with `python examples/newsletter.py`.
"""

import thawrec
from thawrec.generated import shop

files = shop()
rec = thawrec.fit(files["books.clicks.csv"], items=files["books.items.csv"], text=["title", "summary"], preset="fast")
rec.add_items(files["new_books.csv"])

# One table for the mailing tool: three new books each, by different authors.
letters = rec.recommend_many(new_only=True, k=3, where={"in_stock": True}, cap={"author": 1}).to_polars()
print(f"{len(letters)} rows for {letters['user'].n_unique()} subscribers. The letter to u1:")
for book in letters.filter(user="u1")["item"]:
    title, *earlier = rec.titles([book, *rec.explain("u1", book, k=2).items])
    print(f"  {title}, because you read {' and '.join(earlier)}")

# A subscriber without a history has told us what they like.
welcome = rec.search("baking bread", new_only=True, k=3)
print("\nFor a new subscriber who likes baking:", ", ".join(rec.titles(welcome.items)))

# The book doesn't exist yet; its blurb is enough.
readers = rec.audience(text="A detective's last case: a murder, and a witness with no alibi", k=20)
print("Tell these readers about the coming thriller:", ", ".join(readers.users))
