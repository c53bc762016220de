"""`thawrec export` and `thawrec train`, which only the papers' models support."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from thawrec.cli.app import app
from thawrec.cli.options import Interactions, sources


@app.command()
def export(
    model: Annotated[Path, Argument(help="The folder of a model fitted with --model ter.")],
    out: Annotated[Path, Option("--out", metavar="FOLDER", help="Where to write the two files.")],
    format: Annotated[str, Option("--format", help="parquet or jsonl.")] = "parquet",
) -> None:
    """Write a TER model's item and user vectors, for a vector database."""
    from thawrec.papers import export_vectors
    from thawrec.recommender import load

    for path, rows in export_vectors(load(model), out, format).items():
        print(f"Wrote {rows:,} vectors to {path}.")


@app.command()
def train(
    model: Annotated[Path, Argument(help="The folder of a model fitted with --model tmh.")],
    interactions: Interactions = None,
    epochs: Annotated[int, Option("--epochs", help="Passes over the interactions.")] = 2,
) -> None:
    """Add interactions to a TMH model and go on training it; without any, on all that it holds."""
    from thawrec.papers import continue_training
    from thawrec.recommender import load

    recommender = load(model)
    continue_training(recommender, sources(interactions), epochs=epochs)
    recommender.save(model)
    print(f"Saved the model to {model}.")
