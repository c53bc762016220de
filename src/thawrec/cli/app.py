"""The application that each command's module adds itself to."""

from typing import Annotated

import typer

app = typer.Typer(
    help="Recommend items that have text: new ones too, and across domains.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _version(asked: bool) -> None:
    if asked:
        import thawrec

        print(thawrec.__version__)
        raise typer.Exit


@app.callback()
def _group(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass
