"""An operation as a plain ASGI application. FastAPI's own parsing and validation would cost more than a list does."""

from typing import Any

import msgspec
from polars.exceptions import PanicException
from starlette.types import ASGIApp, Receive, Scope, Send

from thawrec.server.bodies import READ_BYTES, WRITE_BYTES, as_record
from thawrec.server.live import LiveModel
from thawrec.server.operations import Operation, journal_key
from thawrec.server.problems import Refusal, problem_for

_JSON = (b"content-type", b"application/json")


class Shortcut:
    """Takes a request straight to its endpoint, by method and path, past the layers around FastAPI's router."""

    def __init__(self, app: ASGIApp, endpoints: dict[tuple[str, str], ASGIApp]) -> None:
        self._app, self._endpoints = app, endpoints

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._endpoints.get((scope.get("method", ""), scope.get("path", "")), self._app)(scope, receive, send)


class Endpoint:
    def __init__(self, operation: Operation, live: LiveModel, writable: bool) -> None:
        self._operation, self._live, self._writable = operation, live, writable
        self._decoder = msgspec.json.Decoder(operation.body, dec_hook=as_record) if operation.body else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            content = await self._answer(dict(scope["headers"]), receive)
        except (Exception, PanicException) as error:
            return await problem_for(error, self._operation.path)(scope, receive, send)
        headers = [_JSON, (b"content-length", b"%d" % len(content))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": content})

    async def _answer(self, headers: dict[bytes, bytes], receive: Receive) -> bytes:
        live, writes = self._live, self._operation.kind == "write"
        if writes and not self._writable:
            raise Refusal(403, "This server only reads. Start it with --writable.")
        content = await _content(headers, receive, WRITE_BYTES if writes else READ_BYTES) if self._decoder else b""
        if writes:
            await live.catch_up()
            return await live.run("write", self._write, content, headers.get(b"idempotency-key"))
        return await (self.read(self._decode(content)) if self._decoder else self.read())

    async def read(self, *given: Any) -> bytes:
        await self._live.catch_up()
        return await self._live.run("read", self._work, *given)

    def _work(self, *given: Any) -> bytes:
        return msgspec.json.encode(self._operation.function(self._live.model, *given))

    def _write(self, content: bytes, key: bytes | None) -> bytes:
        body = self._decode(content)
        return self._work(body, journal_key(self._operation.path, key, body) if key else None)

    def _decode(self, content: bytes) -> Any:
        assert self._decoder
        try:
            return self._decoder.decode(content)
        except msgspec.ValidationError as error:
            raise Refusal(422, str(error)) from None
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Refusal(400, f"Can't read the body: {error}") from None


async def _content(headers: dict[bytes, bytes], receive: Receive, limit: int) -> bytes:
    # A page on another site can send a form or plain text without asking the server first, but not JSON.
    if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != _JSON[1]:
        raise Refusal(415, "Send the body with Content-Type: application/json.")
    chunks, size, declared = [], 0, int(headers.get(b"content-length", 0))
    while max(size, declared) <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise Refusal(400, "The body was cut short.")
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if not message.get("more_body") and size <= limit:
            return b"".join(chunks)
    raise Refusal(413, f"The body is above this route's limit of {limit >> 20} MiB.")
