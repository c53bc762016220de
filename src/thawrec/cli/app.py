"""The application that each command's module adds itself to."""

import typer

app = typer.Typer(
    help="Recommend items that have text: new ones too, and across domains.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.callback()
def _group() -> None:
    pass
