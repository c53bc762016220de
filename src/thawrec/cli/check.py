"""`thawrec check`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from thawrec.cli.app import app
from thawrec.cli.options import Config, Interactions, ItemTables, Settings, Text, gather, sources


@app.command()
def check(
    interactions: Interactions = None,
    items: ItemTables = None,
    text: Text = None,
    settings: Settings = None,
    config: Config = None,
    dropped: Annotated[
        Path | None, Option("--dropped", metavar="FILE.csv", help="Write every dropped row's number and reason here.")
    ] = None,
) -> None:
    """Show how fit would read these tables, and what is wrong with them."""
    from thawrec.data.options import DataOptions
    from thawrec.data.reading import read_tables
    from thawrec.data.survey import dropped_rows, survey
    from thawrec.errors import InputError
    from thawrec.tabulate import printable

    options = gather(config, settings, text=text)
    if options.keys() - DataOptions.__struct_fields__:
        from thawrec.fitting import choose

        choose(options)  # the file may hold the model's options too, and a misspelt name is among neither
    if dropped and dropped.exists() and not dropped.read_bytes().startswith(b"source,row,reason"):
        raise InputError(f"{dropped} holds something else. Give --dropped a new file.")
    tables = read_tables(sources(interactions), sources(items), DataOptions.pick(options))
    sections = survey(tables).items()
    print("\n\n".join("\n  ".join([heading, *map(printable, lines)]) for heading, lines in sections))
    if dropped:
        dropped_rows(tables).write_csv(dropped)
