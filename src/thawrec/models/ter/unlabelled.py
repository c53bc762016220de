"""Texts that belong to no item, for the paragraph vectors."""

from pathlib import Path

import polars as pl

from thawrec.data.files import as_utf8
from thawrec.data.options import DataOptions
from thawrec.data.prose import with_text
from thawrec.data.sources import read_source
from thawrec.data.tables import TEXT
from thawrec.errors import InputError


def read_unlabelled(source: str) -> pl.Series:
    """The lines of a .txt file, or the prose of each row of any table that `fit` can read."""
    path, options = Path(source).expanduser(), DataOptions()
    if not path.exists():
        raise InputError("The option unlabelled names no file or folder that exists.")
    if path.suffix.lower() == ".txt":
        try:
            lines = as_utf8(path.read_bytes(), None)[0].decode().splitlines()
        except InputError as error:
            raise InputError(f"Can't read {path}: {error}") from None
        frames = [pl.DataFrame({"text": lines}, {"text": pl.String})]
    else:
        frames = [table.frame for table in read_source(path, "unlabelled", options, lambda names: 0)]
    texts = pl.concat(with_text(frame.with_columns(domain=pl.lit("")), options)[TEXT] for frame in frames)
    if not (texts != "").any():
        raise InputError(f"{path} has no text. Give a .txt file with a text on each line, or a table with prose.")
    return texts.filter(texts != "")
