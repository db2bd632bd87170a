"""ONNX Runtime's CPU kernels, each op as a model of one node. Needs onnx and onnxruntime.

opwire check --target python:examples.backends.onnx_backend
"""

from functools import cache

import numpy as np
import onnxruntime
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors

OPWIRE = {
    "versions": {"onnxruntime": onnxruntime.__version__},
    "dtypes": ["int32", "int64", "float16", "float32", "float64"],
    "conventions": {"pow_dtype": "base", "sign_of_nan": "nan"},
}

onnxruntime.set_default_logger_severity(4)


@cache
def _session(node, dtypes, attributes):
    names = [f"x{place}" for place in range(len(dtypes))]
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
        for name, dtype in zip(names, dtypes, strict=True)
    ]
    nodes = [helper.make_node(node, names, ["y"], **dict(attributes))]
    graph = helper.make_graph(nodes, node, inputs, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 21)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except (errors.NotImplemented, errors.InvalidGraph, errors.Fail) as error:
        raise NotImplementedError from error  # no kernel for these dtypes, and ONNX never promotes


def _run(node, *inputs, **attributes):
    if not all(isinstance(it, np.ndarray) for it in inputs):
        raise NotImplementedError  # ONNX has no Python numbers
    session = _session(node, tuple(it.dtype for it in inputs), tuple(attributes.items()))
    return session.run(None, {f"x{place}": it.copy() for place, it in enumerate(inputs)})[0]


def _op(node, floats_only=False, **attributes):
    """`floats_only` is for a node that means something else on integers, as Div does."""

    def op(input, other=None, /):
        if floats_only and np.asarray(input).dtype.kind != "f":
            raise NotImplementedError
        return _run(node, *([input] if other is None else [input, other]), **attributes)

    return op


def _reduction(node):
    def op(input, dim=None, keepdim=False):
        if input.dtype == np.int32 or input.ndim == 0 or input.size == 0:
            raise NotImplementedError  # ONNX defines these otherwise than torch
        axes = np.array(() if dim is None else dim, np.int64).reshape(-1)
        return _run(node, input, axes, keepdims=int(keepdim))

    return op


abs, neg, sign, reciprocal, sqrt = map(_op, ["Abs", "Neg", "Sign", "Reciprocal", "Sqrt"])
floor, ceil, round, isnan, isinf = map(_op, ["Floor", "Ceil", "Round", "IsNaN", "IsInf"])
exp, log, sigmoid = map(_op, ["Exp", "Log", "Sigmoid"])
sin, cos, tan, asin, acos, atan = map(_op, ["Sin", "Cos", "Tan", "Asin", "Acos", "Atan"])
sinh, cosh, tanh, asinh, acosh, atanh = map(_op, ["Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"])
add, sub, mul, pow, matmul = map(_op, ["Add", "Sub", "Mul", "Pow", "MatMul"])
maximum, minimum, eq, lt, gt = map(_op, ["Max", "Min", "Equal", "Less", "Greater"])
div, erf, fmod = _op("Div", floats_only=True), _op("Erf", floats_only=True), _op("Mod", fmod=1)
sum, mean, amax, amin = map(_reduction, ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"])


def where(condition, input, other):
    return _run("Where", condition, input, other)


def softmax(input, dim):
    return _run("Softmax", np.atleast_1d(input), axis=dim).reshape(input.shape)
