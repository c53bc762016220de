"""A news site: articles die in 48 hours, most readers are anonymous, and the model is fitted only once a night.

The articles and visits are generated. Run it with `python examples/daily_news.py`.
"""

import random
import tempfile
from datetime import UTC, datetime, timedelta

import thawrec

DESKS = {
    "sport": ["league final", "transfer fee", "marathon record", "injured striker", "tennis upset"],
    "money": ["interest rates", "bank profits", "stock market", "pension funds", "rising inflation"],
    "science": ["space telescope", "vaccine trial", "fossil find", "climate study", "particle physics"],
}
now, chance = datetime.now(UTC), random.Random(0)


def article(number, desk, published):
    title = f"{' and '.join(chance.sample(DESKS[desk], 2))}: the latest".capitalize()
    return {"item": f"{desk}-{number}", "title": title, "published": published}


# A week of articles, one an hour. A visit reads three recent ones from one desk.
articles = [article(hour, list(DESKS)[hour % 3], now - timedelta(hours=168 - hour)) for hour in range(168)]
reads = [
    {"session": f"visit{visit}", "item": read["item"], "time": articles[hour]["published"] + timedelta(minutes=30)}
    for visit in range(1500)
    for hour in [chance.randrange(24, 168)]
    for read in chance.sample(articles[hour - 24 : hour + 1 : 3], 3)
]

with tempfile.TemporaryDirectory() as folder:
    # At night:
    thawrec.fit(reads, items=articles, text="title", preset="fast", max_age="48h").save(folder)

    # All day. With live=True each write is on disk when it returns.
    site = thawrec.load(folder, live=True)
    site.add_items([article("breaking", desk, now) for desk in DESKS])
    site.add_interactions([{"session": f"reader{number}", "item": "money-breaking"} for number in range(200)])

    front_page = site.recommend(k=5)
    print("The front page, for a visitor who has read nothing", front_page, sep="\n")

    read_next = site.recommend(history=["science-164", "science-167"], k=5, new_slots=1)
    print("\nAfter two science articles, with a slot for one that came out since the fit", read_next, sep="\n")

    site.hide_items(["money-breaking"])
    corrected = site.recommend(k=5)
    print("\nThe front page once the lead story is withdrawn", corrected, sep="\n")
