"""The samples of torch's OpInfo database, through the client with their strides kept, against local torch.

OPWIRE_TESTS_DTYPES=float16,complex64 tries other dtypes.
"""

import functools
import math
import os
import warnings

import numpy as np
import pytest
import torch

import opwire
from opwire.ops import catalogue
from opwire.ops._catalogue import own_name
from opwire_diffcheck.layout import strided
from opwire_diffcheck.targets.session_calls import upload
from twins import assert_twins, error_class, to_numpy

DTYPES = [getattr(torch, name) for name in os.environ.get("OPWIRE_TESTS_DTYPES", "float32,int64").split(",")]

# By op: why some of its samples get another answer, and which those are.
EXCEPTIONS = {
    "empty": ("torch's holds whatever was in memory, and opwire's holds zeros", lambda sample: True),
    "linalg.lstsq": (
        "the driver gelsy takes its pivots from unwritten memory, so torch's own bits vary between calls",
        lambda sample: (
            "gelsy" in (sample.kwargs.get("driver"), *(it for it in sample.args if isinstance(it, str)))
        ),
    ),
}

# Where the database gives the arguments in another order than the op's, or wraps the op in more.
ADAPTED = {
    ("getitem", ""): lambda lib, x, index: x[index],
    ("where", ""): lambda lib, x, condition, other: lib.where(condition, x, other),
    ("uniform", ""): lambda lib, x, *bounds: x.uniform_(*bounds),
    ("normal", "in_place"): lambda lib, x, *moments: x.normal_(*moments),
    ("normal", "number_mean"): lambda lib, std, mean, **options: lib.normal(mean, std, **options),
    ("einsum", ""): lambda lib, tensors, equation: lib.einsum(equation, tensors),
    ("meshgrid", "variadic_tensors"): lambda lib, *tensors, **options: lib.meshgrid(*tensors, **options),
    ("linalg.pinv", "singular"): lambda lib, a, b: lib.linalg.pinv(a @ b.mT),
    ("linalg.lstsq", "grad_oriented"): lambda lib, a, b, driver: lib.linalg.lstsq(a, b, driver=driver),
    ("nn.functional.embedding", ""): lambda lib, weight, x, **it: lib.nn.functional.embedding(
        x, weight, **it
    ),
    **{("polygamma", f"polygamma_n_{n}"): lambda lib, x, n: lib.polygamma(n, x) for n in range(5)},
}


@functools.cache
def database():
    from torch.testing._internal.common_methods_invocations import op_db  # takes seconds

    found = {name: [] for name in catalogue()}
    for info in op_db:
        found.get(own_name(info.name.strip("_")), []).append(info)
    return found


@functools.cache
def samples_of(name):
    pairs = (
        (info, dtype) for info in database()[name] for dtype in DTYPES if info.supports_dtype(dtype, "cpu")
    )
    return [(info, sample) for info, dtype in pairs for sample in info.sample_inputs("cpu", dtype)]


def remote(value):
    if isinstance(value, torch.Tensor):
        return upload(laid_out_alike(value), opwire.default_session())
    if isinstance(value, torch.dtype | torch.memory_format):
        return getattr(opwire, str(value).removeprefix("torch."))
    if isinstance(value, dict):
        return {name: remote(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(remote, value))
    return str(value) if isinstance(value, torch.device) else value


def laid_out_alike(tensor):
    """The array's `base` is the whole storage, which tells how it is aligned."""
    if not tensor.numel() or tensor.is_conj() or tensor.is_neg():
        return to_numpy(tensor)
    whole = to_numpy(torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())).copy()
    start, strides = tensor.storage_offset(), tuple(step * whole.itemsize for step in tensor.stride())
    if tensor.dtype is torch.bfloat16:
        return strided(whole[start:], tensor.shape, strides)
    return np.ndarray(tensor.shape, whole.dtype, whole, start * whole.itemsize, strides)


def answer(lib, name, info, args, kwargs):
    def as_named(lib, *args, **kwargs):
        if not hasattr(torch, name.partition(".")[0]):
            return getattr(args[0], name)(*args[1:], **kwargs)
        return functools.reduce(getattr, name.split("."), lib)(*args, **kwargs)

    try:
        if catalogue()[name].family == "random" or kwargs.get("dropout_p"):
            lib.manual_seed(0)
        return ADAPTED.get((name, info.variant_test_name), as_named)(lib, *args, **kwargs)
    except Exception as error:
        return error


def difference(name, info, sample):
    given = (sample.input, *sample.args), sample.kwargs
    try:
        ours, theirs = answer(opwire, name, info, *remote(given)), answer(torch, name, info, *given)
        if isinstance(ours, Exception) or isinstance(theirs, Exception):
            if isinstance(ours, opwire.RefusedError) and "complex32" in str(ours):
                return None  # the docs list this departure, which float32 and int64 never meet
            return None if error_class(ours) is error_class(theirs) else repr(ours)[:300]
        assert_twins(ours, theirs)
    except Exception as error:
        return repr(error)[:300]


@pytest.fixture(scope="module", autouse=True)
def shared_session(server_url):
    with opwire.connect(server_url), warnings.catch_warnings(action="ignore"):
        yield


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(catalogue()))
@pytest.mark.parametrize("about", [8, pytest.param(math.inf, marks=pytest.mark.slow)], ids=["some", "all"])
def test_each_sample_gets_torchs_answer_bit_for_bit(name, about):
    _, is_excepted = EXCEPTIONS.get(name, ("", lambda sample: False))
    chosen = samples_of(name)[:: max(int(len(samples_of(name)) / about), 1)]
    found = ((sample, difference(name, info, sample)) for info, sample in chosen if not is_excepted(sample))
    wrong = [f"{sample.summary()}: {how}" for sample, how in found if how]
    assert not wrong, f"{len(wrong)} of {len(chosen)}:\n" + "\n".join(wrong[:4])


@pytest.mark.filterwarnings("ignore")
def test_the_exceptions_are_few():
    total = sum(len(samples_of(name)) for name in catalogue())
    excepted = sum(
        is_excepted(it)
        for name, (_, is_excepted) in EXCEPTIONS.items()
        if name in catalogue()
        for _, it in samples_of(name)
    )
    print(f"{total - excepted} of {total} samples, of {sum(map(bool, map(samples_of, catalogue())))} ops")
    assert excepted <= 0.005 * total


def test_every_alias_that_torch_lists_works():
    listed = {
        (it.name.removeprefix("torch."), name)
        for name, infos in database().items()
        for info in infos
        for it in info.aliases
    }
    for alias, name in listed - {("maximum", "max"), ("minimum", "min")}:
        assert own_name(alias) == name
        assert functools.reduce(getattr, alias.split("."), opwire).__doc__
