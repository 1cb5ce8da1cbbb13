"""The OpenAPI description, derived from the routes and the types that they check."""

from importlib.metadata import version
from typing import Any

import msgspec

from evolog.service import bodies
from evolog.service.routes import OPERATIONS, Operation

_COMMON = (401, 412, 413, 422, 503)
_MEANINGS = {
    200: "Done.",
    204: "There is no trial just now. Ask again soon.",
    401: "The token is missing or wrong.",
    404: "There is no such trial.",
    409: "The trial has ended otherwise. The first result stands.",
    410: "The search is over, unless someone raises its budget or resumes it.",
    412: f"The {bodies.RUN_HEADER} header names another run than this one.",
    413: f"The request is over {bodies.MAX_BYTES:,} bytes.",
    422: "The request is malformed or refused. Nothing was changed.",
    503: "The server is shutting down. Send the request again.",
}
_COMMAND = {
    "operationId": "command",
    "description": "For `evolog.connect`: any command. An error too comes with status 200.",
    "requestBody": {"content": {"application/json": {"schema": {"type": "object"}}}},
    "responses": {str(x): {"description": _MEANINGS[x]} for x in (200, 401, 412, 413)},
}


def description() -> dict[str, Any]:
    """An OpenAPI 3.1 document."""
    types = [bodies.Refusal, *(x for op in OPERATIONS for x in (op.gives, *op.takes.values()))]
    each, named = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(types, each, strict=True))
    paths = {op.path: {op.method.lower(): _operation(op, schemas)} for op in OPERATIONS}
    return {
        "openapi": "3.1.0",
        "info": {"title": "evolog", "version": version("evolog")},
        "paths": paths | {"/command": {"post": _COMMAND}},
        "security": [{"token": []}],
        "components": {
            "schemas": named,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(operation: Operation, schemas: dict[Any, Any]) -> dict[str, Any]:
    def content(kind: Any) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schemas[kind]}}}

    def response(status: int) -> dict[str, Any]:
        kind = operation.gives if status == 200 else bodies.Refusal
        return {"description": _MEANINGS[status]} | ({} if status in (204, 413) else content(kind))

    def parameter(name: str) -> dict[str, Any]:
        is_in_path = f"{{{name}}}" in operation.path
        place = {"in": "path" if is_in_path else "query", "required": is_in_path}
        return {"name": name, **place, "schema": schemas[operation.takes[name]]}

    body = operation.takes.get("body")
    return {
        "operationId": operation.handler.__name__,
        "description": operation.handler.__doc__,
        "parameters": [parameter(name) for name in operation.takes if name != "body"],
        **({"requestBody": content(body)} if body else {}),
        "responses": {str(x): response(x) for x in sorted({200, *operation.refusals, *_COMMON})},
    }
