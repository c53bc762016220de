"""Generated data: a small shop for the demo, and tasks of any size for benchmarks. Nothing in it is real."""

from thawrec.generated.demo import BOOKS, FILMS, NEW_BOOKS, USERS, shop
from thawrec.generated.task import write_task

__all__ = ["BOOKS", "FILMS", "NEW_BOOKS", "USERS", "shop", "write_task"]
