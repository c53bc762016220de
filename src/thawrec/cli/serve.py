"""`thawrec serve`."""

from importlib.util import find_spec
from typing import Annotated

from typer import Option

from thawrec.cli import options
from thawrec.cli.app import app
from thawrec.errors import missing_extra


@app.command()
def serve(
    folder: options.Folder,
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    workers: Annotated[int, Option(min=1, max=256, help="Processes. They share the model's memory.")] = 1,
    writable: Annotated[bool, Option("--writable", help="Accept items, interactions, hides and forgets.")] = False,
    token: Annotated[
        str | None, Option(envvar="THAWREC_TOKEN", help="What clients must send as Authorization: Bearer TOKEN.")
    ] = None,
    access_log: Annotated[bool, Option("--access-log", help="Log each request's route, status and time.")] = False,
) -> None:
    """Serve a model over HTTP, with a page to explore it."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise missing_extra("thawrec serve", "serve")
    from thawrec.server import process

    process.serve(folder, host, port, workers, writable, token, access_log)
