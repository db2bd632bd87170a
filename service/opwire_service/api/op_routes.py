"""The stateless routes: the catalogue, a call of each op, and an op's vector-Jacobian product."""

import functools
from typing import Annotated, Any, Self

from fastapi import Body, FastAPI, Path, Request, Response
from pydantic import BaseModel, Field, model_validator

from opwire.ops import catalogue
from opwire.ops._catalogue import own_name
from opwire.ops._op import Op
from opwire.ops._params import Accepts
from opwire.wire.errors import did_you_mean, nearest
from opwire_service import control
from opwire_service.api import problems, uploads, values
from opwire_service.api.backend import Backend
from opwire_service.api.bodies import FORM, read_body
from opwire_service.api.models import decode_arguments, decoded_by, request_model, validate
from opwire_service.api.op_calls import OpRoute, call_op
from opwire_service.api.problems import Kind, Problem
from opwire_service.api.responses import DOCUMENTS_AND_FILES, format_for, respond
from opwire_service.api.tensor_routes import add_tensor_route
from opwire_service.api.values import AnyTensor, Context, Strict, Tensor
from opwire_service.operations.traces import variable_asking_for_traces

Result = Tensor | bool | list[Tensor] | dict[str, Tensor]


class OpResponse(BaseModel):
    result: Result = Field(description="An object where torch returns a named tuple, a list for a plain one.")


class ParameterInfo(BaseModel):
    name: str
    takes: str
    required: bool
    default: Any


class OpInfo(BaseModel):
    name: str
    aliases: list[str] = Field(description="Torch's other names for it, each of which works in its place.")
    family: str
    doc: str
    parameters: list[ParameterInfo]
    in_place: str | None = Field(description="The name of its in-place form in a session's batch.")
    example: dict[str, Any]


class OpList(BaseModel):
    ops: list[OpInfo]


Cotangent = decoded_by(
    lambda value, context: None if value is None else values.decode_tensor(value, context), AnyTensor | None
)


class VjpRequest(Strict):
    args: dict[str, Any] = Field(description="The op's parameters, as its own route takes them.")
    wrt: list[values.Name] | None = Field(
        None, description="Left out: every float or complex tensor argument."
    )
    cotangent: Cotangent = Field(None, description="For the one output with a gradient. Left out: ones.")  # type: ignore[valid-type]
    cotangents: list[Cotangent] | None = Field(None, description="One for each output; null skips one.")  # type: ignore[valid-type]

    @model_validator(mode="after")
    def _one_way_to_give_cotangents(self) -> Self:
        if self.cotangent is not None and self.cotangents is not None:
            raise ValueError("give cotangent or cotangents, not both")
        return self


class VjpResponse(OpResponse):
    gradients: dict[str, Tensor | list[Tensor | None]]


def unknown_op(name: str, known: Any, prefix: str = "") -> Problem:
    hint = did_you_mean(name, known) or "; GET /v1/ops lists them"
    return Problem(
        Kind.UNKNOWN_OP, f"{prefix}there is no op {name[:100]!r}{hint}", nearest=nearest(name, known)
    )


def _find(name: str) -> Op:
    if own_name(name) not in catalogue():
        raise unknown_op(name, catalogue())
    return catalogue()[own_name(name)]


def _describe(op: Op) -> OpInfo:
    parameters = [
        ParameterInfo(name=name, takes=param.expected, required=param.required, default=param.default)
        for name, param in op.params.items()
        if Accepts.GENERATOR not in param.accepts
    ]
    return OpInfo(
        name=op.name,
        aliases=list(op.aliases),
        family=op.heading,
        doc=op.doc,
        parameters=parameters,
        in_place=op.in_place.name if op.has_in_place else None,
        example=op.example,
    )


def decode_vjp(op: Op, document: Any, context: Context) -> control.RunVjp:
    body = validate(VjpRequest, uploads.gradient_request_in(document, op, VjpRequest.model_fields), context)
    args = decode_arguments(op, body.args, context, ("args",))
    return control.RunVjp(op.name, args, body.wrt, body.cotangent, body.cotangents)


def _add_op_route(app: FastAPI, backend: Backend, op: Op) -> None:
    call = functools.partial(call_op, backend, op)

    def documented(body: Any) -> None: ...

    example = Body(openapi_examples={"example": {"summary": "Example", "value": op.example}})
    documented.__annotations__["body"] = Annotated[request_model(op), example]
    add_tensor_route(
        app,
        "POST",
        f"/v1/ops/{op.name}",
        call,
        documented,
        takes=uploads.BINARY | uploads.form_of(op) | uploads.FILES,
        gives=DOCUMENTS_AND_FILES,
        response_model=OpResponse,
        operation_id=op.name,
        summary=op.name,
        description=op.doc,
        tags=[op.heading],
    )


def add_op_routes(app: FastAPI, backend: Backend) -> None:
    paths = {f"/v1/ops/{op.name}": op for op in catalogue().values()}
    app.state.op_routes = {path: OpRoute(op, path) for path, op in paths.items()}

    @app.get("/v1/ops", tags=["catalogue"])
    async def list_ops() -> OpList:
        """Every op, with its parameters."""
        return OpList(ops=[_describe(op) for op in catalogue().values()])

    @app.get("/v1/ops/{name}", tags=["catalogue"], responses=problems.DOCUMENTED)
    async def describe_op(name: str) -> OpInfo:
        """One op, with its parameters and an example."""
        return _describe(_find(name))

    async def vjp(request: Request) -> Response:
        op, format = _find(request.path_params["name"]), format_for(request, DOCUMENTS_AND_FILES)
        asked = await read_body(request, backend.limits, functools.partial(decode_vjp, op))
        return await respond(await backend.pool.ask(asked), format)

    def vector_jacobian_product(
        name: Annotated[str, Path(examples=["sin"])],
        body: Annotated[
            VjpRequest, Body(examples=[{"args": {"input": [0.0, 1.0]}, "cotangent": [1.0, 2.0]}])
        ],
    ) -> None:
        """The op's result, and the gradient of its dot product with the cotangents."""

    add_tensor_route(
        app,
        "POST",
        "/v1/ops/{name}/vjp",
        vjp,
        vector_jacobian_product,
        takes=uploads.BINARY | {FORM: {"type": "object"}} | uploads.FILES,
        gives=DOCUMENTS_AND_FILES,
        response_model=VjpResponse,
        tags=["gradients"],
    )
    if variable_asking_for_traces():  # a span takes its route's name
        document_op_routes(app, backend)

    @app.post("/v1/ops/{name}", include_in_schema=False)
    async def call_by_name(name: str, request: Request) -> Response:
        op = _find(name)
        request.scope["route"] = app.state.op_routes[f"/v1/ops/{op.name}"]
        return await call_op(backend, op, request)


def document_op_routes(app: FastAPI, backend: Backend) -> None:
    """One route serves every op. A typed one for each is for the schema alone, and is slow to build."""
    if hasattr(app.state, "has_typed_op_routes"):
        return
    app.state.has_typed_op_routes = True
    for op in catalogue().values():
        _add_op_route(app, backend, op)
