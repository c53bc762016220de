"""A small generated shop with books and films, for the demo and the manual. Nothing in it is real."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

# Each genre's titles are "The ADJECTIVE NOUN", and its summaries tell of one of its plots.
GENRES = {
    "space": (
        "Distant Silent Last Frozen Outer Drifting Red Hollow",
        "Starship Orbit Colony Nebula Signal Moon Galaxy Astronaut",
        "a crew lost between the stars|first contact on a far planet|a failing station in orbit|settlers on Mars",
    ),
    "crime": (
        "Missing Crooked Final Guilty Midnight Cold Perfect Second",
        "Witness Alibi Detective Heist Suspect Verdict Murder Evidence",
        "a murder in a locked room|a detective's last case|a bank robbery gone wrong|a trial with a lying witness",
    ),
    "cooking": (
        "Simple Sunday Rustic Spiced Little Seasonal Slow Golden",
        "Kitchen Bakery Supper Pantry Feast Oven Recipe Chef",
        "bread baked at home|a young chef's first restaurant|street food and its cooks|dinners from one pot",
    ),
    "fantasy": (
        "Enchanted Cursed Ancient Burning Forgotten Iron Hidden Elder",
        "Dragon Wizard Crown Sword Spell Kingdom Sorceress Prophecy",
        "a quest to wake a dragon|a school of forbidden magic|an heir to a cursed throne|a war of elves and giants",
    ),
    "romance": (
        "Secret Summer Unexpected Tender Reluctant Sweetest Borrowed Spring",
        "Wedding Kiss Promise Courtship Valentine Proposal Heart Honeymoon",
        "two rivals who fall in love|a second chance at first love|love letters sent astray|a pretended engagement",
    ),
    "nature": (
        "Wild Living Deep Northern Vanishing Green Untamed Blue",
        "Forest Ocean Wolf River Reef Glacier Meadow Whale",
        "a year among wolves|life on a coral reef|the great bird migrations|the oldest trees on earth",
    ),
    "history": (
        "Fallen Roman Imperial Great Divided Medieval Long Royal",
        "Empire Revolution Siege Dynasty Republic Legion Treaty Century",
        "the fall of an empire|a city under siege|the merchants of the silk road|the eve of a revolution",
    ),
    "sport": (
        "Winning Fastest Unbeaten Olympic Home Extra Toughest Rookie",
        "Marathon Champion League Goal Coach Season Boxer Tournament",
        "a small club's cup run|training for a marathon|a boxer's comeback|the rivalry of two tennis stars",
    ),
}
FORMS = {"books": ("A book about", "Chapters on", "An account of"), "films": ("A film about", "Scenes from")}
USERS, BOOKS, NEW_BOOKS, FILMS = 600, 400, 40, 300
ONLY_FILMS = 60  # the last users have never opened a book
FIRST_DAY, DAYS = datetime(2026, 1, 1), 90


def _items(domain: str, count: int, random: np.random.Generator) -> pl.DataFrame:
    rows = []
    titles = {genre: random.permutation(64) for genre in GENRES}
    for number in range(count):
        genre = list(GENRES)[number % len(GENRES)]
        adjectives, nouns, plots = GENRES[genre]
        adjective, noun = divmod(titles[genre][number // len(GENRES)], 8)
        plot = int(random.integers(4))
        rows.append(
            {
                "item": f"{domain[0]}{number + 1}",
                "title": f"The {adjectives.split()[adjective]} {nouns.split()[noun]}",
                "summary": f"{random.choice(FORMS[domain])} {plots.split('|')[plot]}.",
                "genre": genre,
                "author": f"Author {number % len(GENRES) * 10 + random.integers(1, 11)}",
                "price": int(random.integers(4, 35)) + 0.99,
                "in_stock": bool(random.random() < 0.9),
                "topic": number % len(GENRES) * 4 + plot,
            }
        )
    return pl.DataFrame(rows)


def _clicks(items: pl.DataFrame, tastes: np.ndarray, random: np.random.Generator) -> pl.DataFrame:
    appeal, ids, rows = random.lognormal(0, 0.7, len(items)), items["item"].to_numpy(), []
    for user, taste in enumerate(tastes):
        chances = taste[items["topic"].to_numpy()] * appeal
        for item in random.choice(ids, random.integers(5, 16), replace=False, p=chances / chances.sum()):
            rows.append((f"u{user + 1}", item, FIRST_DAY + timedelta(seconds=int(random.integers(DAYS * 86400)))))
    return pl.DataFrame(rows, ["user", "item", "time"], orient="row").sort("time")


def shop(seed: int = 0) -> dict[str, pl.DataFrame]:
    """The shop's tables by file name. Each user likes two genres, and some plots more, in books and films alike."""
    random = np.random.default_rng(seed)
    books, films = _items("books", BOOKS + NEW_BOOKS, random), _items("films", FILMS, random)
    genres = random.permuted(np.tile([1, 0.4] + [0.01] * (len(GENRES) - 2), (USERS, 1)), axis=1)
    tastes = np.repeat(genres, 4, axis=1) * random.gamma(1.5, size=(USERS, 4 * len(GENRES)))
    return {
        "books.clicks.csv": _clicks(books[:BOOKS], tastes[:-ONLY_FILMS], random),
        "films.clicks.csv": _clicks(films, tastes, random),
        "books.items.csv": books[:BOOKS].drop("topic"),
        "films.items.csv": films.drop("topic"),
        "new_books.csv": books[BOOKS:].drop("topic"),
    }
