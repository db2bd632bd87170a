"""A stateless call of an op, from its request to its response, in plain ASGI."""

import functools
from typing import Any, NamedTuple

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from opwire.ops._op import Op
from opwire.wire import dtypes
from opwire.wire.arrays import Array, Bytes
from opwire_service import control
from opwire_service.api import bodies, problems, uploads
from opwire_service.api.backend import Backend
from opwire_service.api.models import decode_arguments
from opwire_service.api.pool import value_of
from opwire_service.api.responses import DOCUMENTS_AND_FILES, JsonText, format_for, respond
from opwire_service.api.threads import LARGE_BYTES
from opwire_service.api.values import Context
from opwire_service.settings import Limits

# In a scope: the worker's answer, where it was asked before the application got the request.
ANSWER_KEY = "opwire.answer"


class OpRoute(NamedTuple):
    """Stands for an op's route in a scope, where the logs and metrics look for its path."""

    op: Op
    path: str


def json_call(op: Op, body: Bytes, limits: Limits, wants_json: bool) -> control.RunJson:
    text = body if len(body) <= LARGE_BYTES else Array(dtypes.uint8, [len(body)], body)
    return control.RunJson(op.name, text, limits.max_nesting, bodies.max_parsed_bytes(limits), wants_json)


def decode_call(op: Op, document: Any, context: Context) -> control.RunOp:
    return control.RunOp(op.name, decode_arguments(op, uploads.arguments_in(document, op), context))


async def call_op(backend: Backend, op: Op, request: Request) -> Response:
    """A worker reads a JSON body itself. What it does not take is read here, which also words the errors."""
    limits, result = backend.limits, None
    format = format_for(request, DOCUMENTS_AND_FILES)
    body = await bodies.receive(request, limits)
    if body.looks_like_json:
        answer = request.scope.get(ANSWER_KEY)
        result = await value_of(
            answer or backend.pool.submit(json_call(op, body.content, limits, format == "json"))
        )
        if type(result) is bytes:
            return JsonText(result)
    if result is None:
        result = await backend.pool.ask(await bodies.read(body, limits, functools.partial(decode_call, op)))
    if op.gives_bool:  # a file holds tensors alone
        return await respond({"result": bool(result.to_numpy())}, format, {"result": result})
    return await respond({"result": result}, format, result if isinstance(result, dict | list) else None)


def with_shortcut_to_ops(app: FastAPI) -> ASGIApp:
    """FastAPI's layers, and its search through hundreds of routes, cost ten times what a small call does."""
    routes = app.state.op_routes

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or scope["path"] not in routes:
            return await app(scope, receive, send)
        route = scope["route"] = routes[scope["path"]]
        try:
            response = await call_op(app.state.backend, route.op, Request(scope, receive))
        except problems.Problem as problem:
            response = problem.response()
        except Exception:
            await problems.internal_error().response()(scope, receive, send)
            raise
        await response(scope, receive, send)

    return serve
