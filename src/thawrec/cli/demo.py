"""`thawrec demo`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from thawrec.cli import options
from thawrec.cli.app import app
from thawrec.cli.output import Format, emit
from thawrec.errors import InputError
from thawrec.tabulate import printable

if TYPE_CHECKING:
    from thawrec.recommender import Recommender

LABEL = "README.txt"
ABOUT = "A generated shop, written by `thawrec demo`. Its users, books and films are not real.\n"


@app.command()
def demo(
    out: Annotated[Path, Option("--out", metavar="FOLDER", help="Where to leave the files.")] = Path("thawrec-demo"),
    settings: options.Settings = None,
) -> None:
    """Try thawrec on a small generated shop of books and films."""
    from thawrec import generated
    from thawrec.fitting import fit_into

    ours = (out / LABEL).is_file() and (out / LABEL).read_bytes() == ABOUT.encode()
    if not ours and out.exists() and any(out.iterdir()):
        raise InputError(f"{out} holds other files. Name an empty or new folder with --out.")
    out.mkdir(parents=True, exist_ok=True)
    (out / LABEL).write_bytes(ABOUT.encode())
    for name, table in generated.shop().items():
        table.write_csv(out / name, datetime_format="%Y-%m-%d %H:%M:%S")
    print(f"A generated shop: {generated.USERS} users, {generated.BOOKS} books and {generated.FILMS} films, in {out}.")
    print("Fitting. The first run also downloads the text encoder (90 MB) and compiles the model's loops.", flush=True)

    clicks, items = ({name: out / f"{name}.{kind}.csv" for name in ("books", "films")} for kind in ("clicks", "items"))
    recommender = fit_into(
        out / "model", clicks, items, {"text": ["title", "summary"]} | options.gather(None, settings)
    )
    recommender.add_items(out / "new_books.csv", domain="books")
    recommender.save(out / "model")
    print(f"Added {generated.NEW_BOOKS} new books that nobody has clicked, from their text alone.")

    _show(recommender, "u1", "Books for u1", new_only=False)
    _show(recommender, "u1", "Today's new books for u1", new_only=True)
    _show(recommender, f"u{generated.USERS}", f"Books for u{generated.USERS}, who has only watched films", False)
    model = shlex.quote(str(out / "model"))
    print("\nTry next:")
    print(f"  thawrec recommend {model} --user u2 --domain films")
    print(f'  thawrec search {model} "baking at home"')
    print(f"  thawrec info {model}")


def _show(recommender: "Recommender", user: str, heading: str, new_only: bool) -> None:
    print(f"\n{heading}")
    if not new_only:
        latest = recommender.titles(recommender.history(user).tail(4).select("domain", "item").rows())
        print(f"Lately: {printable(', '.join(latest))}")
    rows = recommender.recommend(user, domain="books", k=5, new_only=new_only).to_polars()
    emit(recommender, [rows.drop("user")], None, Format.table)
