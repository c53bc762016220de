"""The OpenAPI document, from the operations' types and docstrings."""

from typing import Any

import msgspec

import thawrec
from thawrec.server.bodies import Problem, Status
from thawrec.server.operations import OPERATIONS, Operation
from thawrec.server.problems import MEDIA_TYPE

PROBES = {"/healthz": "The process answers.", "/readyz": "The model is loaded and warm."}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Any text. For 48 hours, the same request with the same key changes nothing.",
    "schema": {"type": "string"},
}


def document(token: bool) -> dict[str, Any]:
    used = [kind for operation in OPERATIONS for kind in (operation.body, _answer(operation)) if kind]
    kinds = [Problem, Status, *used]
    schemas, components = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}", schema_hook=lambda record: {"type": "object"}
    )
    schema = dict(zip(kinds, schemas, strict=True))

    def content(kind: Any, media_type: str = "application/json") -> dict[str, Any]:
        return {"content": {media_type: {"schema": schema[kind]}}}

    def described(name: str, summary: str | None, tag: str, answer: Any) -> dict[str, Any]:
        responses = {
            "200": {"description": "Success.", **content(answer)},
            "4XX": {"description": "The request is at fault, and nothing changed.", **content(Problem, MEDIA_TYPE)},
            "503": {"description": "The disk, folder or encoder is at fault.", **content(Problem, MEDIA_TYPE)},
        }
        return {"operationId": name, "summary": summary, "tags": [tag], "responses": responses}

    paths = {}
    for operation in OPERATIONS:
        entry = described(operation.function.__name__, operation.function.__doc__, operation.kind, _answer(operation))
        if operation.body:
            entry["requestBody"] = {"required": True, **content(operation.body)}
        if operation.kind == "write":
            entry["parameters"] = [_KEY]
        paths[operation.path] = {operation.method.lower(): entry}
    for path, summary in PROBES.items():
        paths[path] = {"get": described(path[1:], summary, "probe", Status) | {"security": []}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "thawrec", "version": thawrec.__version__},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}] if token else [],
    }


def _answer(operation: Operation) -> Any:
    return operation.function.__annotations__["return"]
