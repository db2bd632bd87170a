"""JAX, with gradients. Needs jax.

opwire check --target python:examples.backends.jax_backend
"""

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)

OPWIRE = {
    "versions": {"jax": jax.__version__, "platform": jax.default_backend()},
    "dtypes": ["float16", "bfloat16", "float32", "float64"],
    "conventions": {"sign_of_nan": "nan", "subnormals": "flush"},
}


def _op(function):
    def op(input, other=None, /):
        operands = [input] if other is None else [input, other]
        dtypes = {it.dtype for it in operands if hasattr(it, "dtype")}
        if len(dtypes) > 1 or any(isinstance(it, complex) for it in operands):
            raise NotImplementedError  # JAX promotes by rules of its own
        return function(*operands)

    return op


def _along(function, input, dim, **keywords):
    if input.ndim == 0 and dim is not None:
        raise NotImplementedError  # only torch gives a 0-d tensor a dimension
    return function(input, axis=dim, **keywords)


def _reduction(function):
    return lambda input, dim=None, keepdim=False: _along(function, input, dim, keepdims=keepdim)


def _scan(function):
    return lambda input, dim: _along(function, input, dim)


_SAME_NAME = """abs sign floor ceil trunc round sqrt reciprocal exp log log1p sin cos tan asin acos atan atan2
    sinh cosh tanh asinh acosh atanh add pow remainder fmod copysign maximum minimum isnan isinf matmul"""
globals().update({name: _op(getattr(jnp, name)) for name in _SAME_NAME.split()})
sub, mul, div, neg = map(_op, [jnp.subtract, jnp.multiply, jnp.divide, jnp.negative])
erf, sigmoid = map(_op, [jax.lax.erf, jax.nn.sigmoid])
sum, mean, prod, amax, amin = map(_reduction, [jnp.sum, jnp.mean, jnp.prod, jnp.max, jnp.min])
cumsum, cumprod, softmax = map(_scan, [jnp.cumsum, jnp.cumprod, jax.nn.softmax])


def vjp(name, args, kwargs, cotangents):
    places = [place for place, it in enumerate(args) if isinstance(it, np.ndarray)]

    def of_tensors(*tensors):
        traced = dict(zip(places, tensors, strict=True))
        return globals()[name](*(traced.get(place, it) for place, it in enumerate(args)), **kwargs)

    _, backward = jax.vjp(of_tensors, *(jnp.asarray(args[place]) for place in places))
    return backward(jnp.asarray(cotangents[0]))
