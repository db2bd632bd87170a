"""Reads an op's parameters out of its Python signature."""

import enum
import inspect
import typing
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any

from opwire.ops.types import Device, DType, GeneratorBase, Index, TensorBase, Tensors


class Accepts(enum.Enum):
    """What a parameter may be given. The value is how an error says it."""

    TENSOR = "a tensor"
    TENSORS = "a list of tensors"
    BOOL = "true or false"
    INT = "an integer"
    FLOAT = "a number"
    COMPLEX = "a complex number"
    INTS = "a list of integers"
    INT_LISTS = "a list of lists of integers"
    FLOATS = "a list of numbers"
    STRING = "a string"
    DTYPE = "a dtype"
    DEVICE = "a device"
    INDEX = "an index"
    GENERATOR = "a generator"
    NONE = "null"

    # Enum's own is written in Python, and these are looked up in sets on every call.
    __hash__ = object.__hash__


_FOR_CLASS: dict[type, Accepts] = {
    TensorBase: Accepts.TENSOR,
    GeneratorBase: Accepts.GENERATOR,
    bool: Accepts.BOOL,
    int: Accepts.INT,
    float: Accepts.FLOAT,
    complex: Accepts.COMPLEX,
    str: Accepts.STRING,
    DType: Accepts.DTYPE,
    Device: Accepts.DEVICE,
    NoneType: Accepts.NONE,
}
_FOR_ITEM = {
    Accepts.TENSOR: Accepts.TENSORS,
    Accepts.INT: Accepts.INTS,
    Accepts.FLOAT: Accepts.FLOATS,
    Accepts.INTS: Accepts.INT_LISTS,
}


@dataclass(frozen=True)
class Param:
    name: str
    accepts: frozenset[Accepts]
    choices: tuple[str, ...]
    required: bool
    default: Any
    positional: bool
    # Followed by `*more`: the items of its list may be given one by one, as in `zeros(2, 3)`.
    variadic: bool

    @property
    def expected(self) -> str:
        """What it takes, in words."""
        hidden = {Accepts.NONE, Accepts.STRING} if self.choices else {Accepts.NONE}
        if Accepts.FLOAT in self.accepts:
            hidden |= {Accepts.BOOL, Accepts.INT, Accepts.COMPLEX}
        words = [kind.value for kind in Accepts if kind in self.accepts - hidden]
        return " or ".join(words + [f'"{choice}"' for choice in self.choices])


def read_params(function: Callable[..., Any]) -> dict[str, Param]:
    hints = typing.get_type_hints(function, include_extras=True)
    declared = list(inspect.signature(function).parameters.values())
    params = {}
    for parameter, following in zip(declared, [*declared[1:], None], strict=True):
        if parameter.kind is parameter.VAR_POSITIONAL:
            continue
        where = f"parameter {parameter.name} of {function.__qualname__}"
        if parameter.name not in hints:
            raise TypeError(f"{where} needs a type annotation")
        members = list(_members(hints[parameter.name]))
        accepts = {_accepts(member, where) for member in members}
        if Accepts.DEVICE in accepts:
            accepts.discard(Accepts.STRING)
        literals = [member for member in members if typing.get_origin(member) is typing.Literal]
        # `...` marks one that is required although an optional one comes before it, as `end` in `arange`.
        required = parameter.default is parameter.empty or parameter.default is ...
        params[parameter.name] = Param(
            name=parameter.name,
            accepts=frozenset(accepts),
            choices=tuple(choice for literal in literals for choice in typing.get_args(literal)),
            required=required,
            default=None if required else parameter.default,
            positional=parameter.kind is not parameter.KEYWORD_ONLY,
            variadic=following is not None and following.kind is following.VAR_POSITIONAL,
        )
    return params


def _members(hint: Any) -> Iterator[Any]:
    if typing.get_origin(hint) in (typing.Union, UnionType):
        for member in typing.get_args(hint):
            yield from _members(member)
    else:
        yield hint


def _accepts(hint: Any, where: str) -> Accepts:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if hint == Index:
        return Accepts.INDEX
    if hint == Tensors:
        return Accepts.TENSORS
    if origin is typing.Literal and all(isinstance(choice, str) for choice in args):
        return Accepts.STRING
    if origin in (Sequence, list) and (item := _accepts(next(_members(args[0])), where)) in _FOR_ITEM:
        return _FOR_ITEM[item]
    if origin is None and isinstance(hint, type):
        for base in hint.__mro__:
            if base in _FOR_CLASS:
                return _FOR_CLASS[base]
    raise TypeError(f"{where} has the type {hint!r}, which cannot go over the wire")
