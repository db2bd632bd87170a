"""Each op as a method of Tensor. They are written out so that editors and mypy see them."""

from opwire.ops import (
    _methods,
    arithmetic,
    bitwise,
    comparison,
    exponential,
    indexing,
    linalg,
    nn,
    random,
    reduction,
    rounding,
    scan,
    shape,
    sorting,
    trigonometric,
)
from opwire.ops._op import in_place
from opwire.ops.types import TensorBase


class OpMethods(TensorBase):
    __slots__ = ()

    bernoulli = random.bernoulli

    add = arithmetic.add
    add_ = in_place(arithmetic.add)
    sub = arithmetic.sub
    sub_ = in_place(arithmetic.sub)
    mul = arithmetic.mul
    mul_ = in_place(arithmetic.mul)
    div = arithmetic.div
    div_ = in_place(arithmetic.div)
    floor_divide = arithmetic.floor_divide
    floor_divide_ = in_place(arithmetic.floor_divide)
    remainder = arithmetic.remainder
    remainder_ = in_place(arithmetic.remainder)
    fmod = arithmetic.fmod
    fmod_ = in_place(arithmetic.fmod)
    pow = arithmetic.pow
    pow_ = in_place(arithmetic.pow)
    neg = arithmetic.neg
    neg_ = in_place(arithmetic.neg)
    positive = arithmetic.positive
    reciprocal = arithmetic.reciprocal
    reciprocal_ = in_place(arithmetic.reciprocal)
    abs = arithmetic.abs
    abs_ = in_place(arithmetic.abs)
    sign = arithmetic.sign
    sign_ = in_place(arithmetic.sign)
    copysign = arithmetic.copysign
    copysign_ = in_place(arithmetic.copysign)
    maximum = arithmetic.maximum
    minimum = arithmetic.minimum
    clamp = arithmetic.clamp
    clamp_ = in_place(arithmetic.clamp)
    clamp_min = arithmetic.clamp_min
    clamp_min_ = in_place(arithmetic.clamp_min)
    clamp_max = arithmetic.clamp_max
    clamp_max_ = in_place(arithmetic.clamp_max)

    bitwise_and = bitwise.bitwise_and
    bitwise_and_ = in_place(bitwise.bitwise_and)
    bitwise_or = bitwise.bitwise_or
    bitwise_or_ = in_place(bitwise.bitwise_or)
    bitwise_xor = bitwise.bitwise_xor
    bitwise_xor_ = in_place(bitwise.bitwise_xor)
    bitwise_not = bitwise.bitwise_not
    bitwise_not_ = in_place(bitwise.bitwise_not)
    bitwise_left_shift = bitwise.bitwise_left_shift
    bitwise_left_shift_ = in_place(bitwise.bitwise_left_shift)
    bitwise_right_shift = bitwise.bitwise_right_shift
    bitwise_right_shift_ = in_place(bitwise.bitwise_right_shift)

    exp = exponential.exp
    exp_ = in_place(exponential.exp)
    log = exponential.log
    log_ = in_place(exponential.log)
    log1p = exponential.log1p
    log1p_ = in_place(exponential.log1p)
    sqrt = exponential.sqrt
    sqrt_ = in_place(exponential.sqrt)
    erf = exponential.erf
    erf_ = in_place(exponential.erf)
    sigmoid = exponential.sigmoid
    sigmoid_ = in_place(exponential.sigmoid)

    sin = trigonometric.sin
    sin_ = in_place(trigonometric.sin)
    cos = trigonometric.cos
    cos_ = in_place(trigonometric.cos)
    tan = trigonometric.tan
    tan_ = in_place(trigonometric.tan)
    asin = trigonometric.asin
    asin_ = in_place(trigonometric.asin)
    acos = trigonometric.acos
    acos_ = in_place(trigonometric.acos)
    atan = trigonometric.atan
    atan_ = in_place(trigonometric.atan)
    atan2 = trigonometric.atan2
    atan2_ = in_place(trigonometric.atan2)
    sinh = trigonometric.sinh
    sinh_ = in_place(trigonometric.sinh)
    cosh = trigonometric.cosh
    cosh_ = in_place(trigonometric.cosh)
    tanh = trigonometric.tanh
    tanh_ = in_place(trigonometric.tanh)
    asinh = trigonometric.asinh
    asinh_ = in_place(trigonometric.asinh)
    acosh = trigonometric.acosh
    acosh_ = in_place(trigonometric.acosh)
    atanh = trigonometric.atanh
    atanh_ = in_place(trigonometric.atanh)

    round = rounding.round
    round_ = in_place(rounding.round)
    floor = rounding.floor
    floor_ = in_place(rounding.floor)
    ceil = rounding.ceil
    ceil_ = in_place(rounding.ceil)
    trunc = rounding.trunc
    trunc_ = in_place(rounding.trunc)

    eq = comparison.eq
    eq_ = in_place(comparison.eq)
    ne = comparison.ne
    ne_ = in_place(comparison.ne)
    gt = comparison.gt
    gt_ = in_place(comparison.gt)
    ge = comparison.ge
    ge_ = in_place(comparison.ge)
    lt = comparison.lt
    lt_ = in_place(comparison.lt)
    le = comparison.le
    le_ = in_place(comparison.le)
    isnan = comparison.isnan
    isinf = comparison.isinf
    isfinite = comparison.isfinite
    isposinf = comparison.isposinf
    isneginf = comparison.isneginf
    logical_and = comparison.logical_and
    logical_and_ = in_place(comparison.logical_and)
    logical_or = comparison.logical_or
    logical_or_ = in_place(comparison.logical_or)
    logical_not = comparison.logical_not
    logical_not_ = in_place(comparison.logical_not)

    sum = reduction.sum
    mean = reduction.mean
    prod = reduction.prod
    max = reduction.max
    min = reduction.min
    amax = reduction.amax
    amin = reduction.amin
    argmax = reduction.argmax
    argmin = reduction.argmin
    all = reduction.all
    any = reduction.any

    cumsum = scan.cumsum
    cumsum_ = in_place(scan.cumsum)
    cumprod = scan.cumprod
    cumprod_ = in_place(scan.cumprod)
    cummax = scan.cummax
    cummin = scan.cummin

    matmul = linalg.matmul
    cross = linalg.cross

    reshape = shape.reshape
    view = shape.view
    contiguous = shape.contiguous
    transpose = shape.transpose
    transpose_ = in_place(shape.transpose)
    permute = shape.permute
    flip = shape.flip
    expand = shape.expand
    repeat = shape.repeat
    unfold = shape.unfold
    unbind = shape.unbind
    squeeze = shape.squeeze
    squeeze_ = in_place(shape.squeeze)
    unsqueeze = shape.unsqueeze
    unsqueeze_ = in_place(shape.unsqueeze)
    clone = shape.clone

    gather = indexing.gather
    scatter_add = indexing.scatter_add
    scatter_add_ = in_place(indexing.scatter_add)
    index_select = indexing.index_select
    index_add = indexing.index_add
    index_add_ = in_place(indexing.index_add)
    masked_fill = indexing.masked_fill
    masked_fill_ = in_place(indexing.masked_fill)

    sort = sorting.sort
    argsort = sorting.argsort
    topk = sorting.topk

    softmax = nn.softmax
    relu = nn.relu
    relu_ = in_place(nn.relu)

    copy_ = _methods.copy_
    fill_ = _methods.fill_
    zero_ = _methods.zero_
    uniform_ = _methods.uniform_
    normal_ = _methods.normal_
    bernoulli_ = _methods.bernoulli_
