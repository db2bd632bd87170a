"""Writes a response in the format that its request asked for."""

import functools
import math
from collections.abc import Mapping
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from opwire.wire import binary_codec, files, json_codec
from opwire.wire.errors import WireError
from opwire_service.api.models import invalid
from opwire_service.api.threads import LARGE_BYTES, off_the_loop

# By the name that `?format=` takes. Where Accept likes several equally, the earliest wins.
DOCUMENTS = {"json": "application/json", "binary": binary_codec.MEDIA_TYPE}
DOCUMENTS_AND_FILES = DOCUMENTS | files.MEDIA_TYPES
_LARGE_ELEMENTS = LARGE_BYTES // 8


class JsonText(Response):
    """What `respond` gives for JSON, from its text."""

    def __init__(self, text: bytes) -> None:
        self.status_code, self.body, self.background = 200, text, None
        self.raw_headers = self.headers_of(text)

    @staticmethod
    def headers_of(text: bytes) -> list[tuple[bytes, bytes]]:
        length = b"content-length", b"%d" % len(text)
        return [(b"vary", b"Accept"), length, (b"content-type", b"application/json")]


def format_for(request: Request, formats: Mapping[str, str]) -> str:
    """Asked before the work is done, so that a mistake costs nothing."""
    if not request.scope["query_string"]:
        return _accepted(request.headers.get("accept", ""), tuple(formats))
    # An argument put here and ignored would give a wrong answer.
    if others := request.query_params.keys() - {"format"}:
        raise invalid(ValueError("is in the query, but arguments go in the body"), (min(others),))
    asked = request.query_params.get("format", "").strip().lower().removeprefix(".")
    if asked not in formats:
        raise invalid(ValueError(f"expected {' or '.join(formats)}, got {asked[:40]!r}"), ("format",))
    return asked


@functools.lru_cache(64)
def _accepted(accept: str, names: tuple[str, ...]) -> str:
    weights: dict[str, float] = {}
    for entry in accept.lower().replace(" ", "").split(","):
        media_type, _, weight = entry.partition(";q=")
        try:
            weights[media_type.partition(";")[0]] = float(weight or 1)
        except ValueError:
            continue
    weights.setdefault(binary_codec.MEDIA_TYPE, weights.get("application/octet-stream", 0))
    return max(names, key=lambda name: weights.get(DOCUMENTS_AND_FILES[name], 0))


async def respond(document: Any, format: str, tensors: Any = None) -> Response:
    """`tensors` are the document's, under the names that a file gives them; by default, their paths in it."""
    tensors = document if tensors is None else tensors
    work = functools.partial(_encode, tensors if format in files.MEDIA_TYPES else document, format)
    content = await off_the_loop(work) if _is_large(tensors) else work()
    return Response(content, 200, {"Vary": "Accept"}, DOCUMENTS_AND_FILES[format])


def _is_large(document: Any) -> bool:
    elements = 0
    for _, array in files.arrays_in(document):
        # Empty rows have to be written too, and each tensor has a cost of its own.
        elements += 50 + math.prod(filter(None, array.shape))
        if elements > _LARGE_ELEMENTS:
            return True
    return False


def _encode(document: Any, format: str) -> bytes:
    if format == "json":
        return json_codec.dumps(document)
    if format == "binary":
        return binary_codec.dumps(document)
    try:
        return files.write(dict(files.arrays_in(document)), format)
    except WireError as error:
        raise invalid(error, ("format",)) from None
