"""How tables are read."""

from thawrec.config import Options


class DataOptions(Options, frozen=True, kw_only=True):
    text: str | list[str] | dict[str, str | list[str]] | None = None
    vector_column: str | None = None
    review_column: str | None = None
