"""Errors as problem details."""

import logging
import traceback
from http import HTTPStatus

import msgspec
from starlette.responses import Response

from thawrec.errors import InputError, ThawrecError
from thawrec.server.bodies import Problem

MEDIA_TYPE = "application/problem+json"
LONGEST_DETAIL = 2000
log = logging.getLogger("thawrec.server")


class Refusal(Exception):
    def __init__(self, status: int, detail: str) -> None:
        self.status, self.detail = status, detail


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    content = Problem("about:blank", HTTPStatus(status).phrase, status, detail[:LONGEST_DETAIL])
    return Response(msgspec.json.encode(content), status, headers, MEDIA_TYPE)


def problem_for(error: BaseException, path: str) -> Response:
    if isinstance(error, Refusal):
        return problem(error.status, error.detail)
    if isinstance(error, InputError):
        return problem(422, str(error))
    if isinstance(error, ThawrecError):  # the disk, the folder or the encoder
        log.error("%s: %s", path, error)
        return problem(503, str(error), {"Retry-After": "5"})
    log_fault(error, path)
    return problem(500, "thawrec failed. The server's log says where.")


def log_fault(error: BaseException, doing: str) -> None:
    """Where it happened, but not the message, which may quote what a user sent."""
    log.error("%s failed with %s\n%s", doing, type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
