"""Reads a request's body and writes a response's, as JSON or in the binary form."""

from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import FastAPI
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from opwire.wire import binary_codec, json_codec
from opwire.wire.errors import WireError
from opwire_service.api import problems
from opwire_service.api.problems import Kind, Problem
from opwire_service.api.values import Context

Handler = Callable[[Request], Awaitable[Response]]
_BINARY_TYPES = (binary_codec.MEDIA_TYPE, "application/octet-stream")
# curl -d calls its body a form unless told otherwise.
_JSON_TYPES = ("application/json", "application/x-www-form-urlencoded", "text/plain", "")
_BINARY_CONTENT = {binary_codec.MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}


async def read_document(request: Request, max_bytes: int, *, in_session: bool = False) -> tuple[Any, Context]:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type not in _BINARY_TYPES + _JSON_TYPES:
        detail = f"Content-Type is {media_type}; send application/json or {binary_codec.MEDIA_TYPE}"
        raise Problem(Kind.UNSUPPORTED_MEDIA_TYPE, detail)
    body = await _read_body(request, max_bytes)
    if not body:
        raise Problem(Kind.MALFORMED_BODY, "the body is empty; /docs has an example for each route")
    try:
        if media_type in _BINARY_TYPES:
            document, section = binary_codec.loads(body)
            return document, Context(section, in_session)
        return json_codec.loads(body), Context(None, in_session)
    except WireError as error:
        raise Problem(Kind.MALFORMED_BODY, str(error)) from None


async def _read_body(request: Request, max_bytes: int) -> bytearray:
    too_large = Problem(Kind.BODY_TOO_LARGE, f"the body is over max_body_bytes, which is {max_bytes}")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_bytes:
                raise too_large
    except ClientDisconnect:
        raise Problem(Kind.MALFORMED_BODY, "the body was cut short") from None
    return body


def _wants_binary(accept: str) -> bool:
    weights: dict[str, float] = {}
    for entry in accept.lower().replace(" ", "").split(","):
        media_type, _, weight = entry.partition(";q=")
        try:
            weights[media_type] = float(weight or 1)
        except ValueError:
            continue
    return max(weights.get(name, 0) for name in _BINARY_TYPES) > weights.get("application/json", 0)


def respond(request: Request, document: Any, status: int = 200) -> Response:
    headers = {"Vary": "Accept"}
    if _wants_binary(request.headers.get("accept", "")):
        return Response(binary_codec.dumps(document), status, headers, binary_codec.MEDIA_TYPE)
    return Response(json_codec.dumps(document), status, headers, "application/json")


def add_tensor_route(
    app: FastAPI, method: str, path: str, handler: Handler, documented_as: Callable[..., Any], **docs: Any
) -> None:
    """A route that FastAPI documents from `documented_as`, and that `handler` serves.

    FastAPI's own body handling knows neither the binary form nor how to keep NaN and -0.
    """

    class Route(APIRoute):
        def get_route_handler(self) -> Any:
            return handler

    app.router.add_api_route(
        path,
        documented_as,
        methods=[method],
        route_class_override=Route,
        responses={200: {"content": _BINARY_CONTENT}, **problems.DOCUMENTED},
        openapi_extra=None if method == "GET" else {"requestBody": {"content": _BINARY_CONTENT}},
        **docs,
    )
