"""The FastAPI application."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from os import PathLike
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from thawrec.recommender import load
from thawrec.server.bodies import Status
from thawrec.server.endpoint import Endpoint, Shortcut
from thawrec.server.guard import Guard
from thawrec.server.live import LiveModel
from thawrec.server.metrics import Measured, Metrics
from thawrec.server.openapi import PROBES, document
from thawrec.server.operations import OPERATIONS, recommend
from thawrec.server.problems import problem
from thawrec.server.recommending import RecommendEndpoint

PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in ("api", "parts", "views", "main")},
}
PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def create_app(
    folder: str | PathLike[str],
    *,
    writable: bool = False,
    token: str | None = None,
    access_log: bool = False,
    **own: Any,
) -> FastAPI:
    """The service for a saved model, loaded and warm. `own` is the `model` or `encoder` that `thawrec.load` needs."""
    live = LiveModel(load(folder, live=True, **own))
    live.warm_up()
    metrics = Metrics(live)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        following = asyncio.create_task(live.keep_current())
        yield
        following.cancel()
        live.close()

    # FastAPI's own documentation pages would load scripts from other sites.
    app = FastAPI(openapi_url=None, lifespan=lifespan, redirect_slashes=False)
    app.state.live = live
    endpoints = {}
    for operation in OPERATIONS:
        endpoint: Any = (RecommendEndpoint if operation.function is recommend else Endpoint)(operation, live, writable)
        app.add_route(operation.path, endpoint, [operation.method])
        endpoints[operation.method, operation.path] = endpoint
    for path, (name, media_type) in PAGE.items():
        app.add_route(path, _fixed(files(__package__).joinpath("page", name).read_bytes(), media_type, PAGE_HEADERS))
    app.add_route("/openapi.json", _fixed(msgspec.json.encode(document(bool(token))), "application/json"))
    app.add_route("/healthz", _fixed(msgspec.json.encode(Status("ok")), "application/json"))

    @app.get("/readyz")
    async def ready() -> Response:
        await live.catch_up()
        refused = live.refused and "The folder's newest model can't be loaded. The server's log says why."
        return Response(msgspec.json.encode(Status("ready", refused)), media_type="application/json")

    @app.get("/metrics")
    def prometheus() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(HTTPException)
    async def misrouted(_: Request, error: HTTPException) -> Response:
        return problem(
            error.status_code, "/openapi.json lists the routes and their methods.", dict(error.headers or {})
        )

    app.add_middleware(Shortcut, endpoints=endpoints)
    app.add_middleware(Guard, token=token, public={*PAGE, *PROBES})
    app.add_middleware(
        Measured, metrics=metrics, routes={getattr(route, "path", "") for route in app.routes}, access_log=access_log
    )
    return app


def _fixed(
    content: bytes, media_type: str, headers: dict[str, str] | None = None
) -> Callable[[Request], Awaitable[Response]]:
    async def respond(_: Request) -> Response:
        return Response(content, headers=headers, media_type=media_type)

    return respond
