"""Runs one case and says what, if anything, is wrong with the answer."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from opwire_diffcheck.arbiter import WrongReferenceError, second_opinion
from opwire_diffcheck.checks import Call, Check, Expected, Property
from opwire_diffcheck.checks.kit.check import Form
from opwire_diffcheck.checks.kit.dtypes import Array, round_to
from opwire_diffcheck.engine.compare import Comparison, as_expectation, compare, is_right, with_joint_claims
from opwire_diffcheck.engine.conditions import evaluate
from opwire_diffcheck.engine.examples import with_results
from opwire_diffcheck.engine.forms import request
from opwire_diffcheck.engine.known import KnownDefect, vocabulary
from opwire_diffcheck.errors import CheckError
from opwire_diffcheck.records import Example, Verdict
from opwire_diffcheck.targets.protocol import Crashed, Raised, Returned, Target, Unsupported

# A cause, its wrong elements if the output is not wrong as a whole, and the defect that explains them.
_Fault = tuple[str, Array | None, KnownDefect | None]

_PASSES_FOR_AN_AUDIT = 64
_ENOUGH_TO_DIFFER = 1000
"""Among this many random elements, two seeds never agree on all."""


@dataclass(frozen=True)
class Failure:
    cause: str
    example: Example
    defect: KnownDefect | None = None


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    failures: tuple[Failure, ...] = ()
    worst_ulp: float | None = None


def judge(check: Check, call: Call, target: Target, defects: Sequence[KnownDefect] = ()) -> Judgement:
    try:
        with np.errstate(all="ignore"):
            return _judge(target.adapt(check), call, target, defects)
    except CheckError:
        raise
    except WrongReferenceError as error:
        return _failed(Verdict.ERROR, "harness", check, call, str(error))
    except Exception as error:
        return _failed(Verdict.ERROR, "harness", check, call, repr(error))


def _judge(check: Check, call: Call, target: Target, defects: Sequence[KnownDefect]) -> Judgement:
    outcome = target.call(*request(check, call))
    if isinstance(outcome, Unsupported):
        return Judgement(Verdict.UNSUPPORTED)
    if isinstance(outcome, Crashed):
        return _failed(Verdict.CRASH, "crash", check, call, outcome.message)
    if call.form is Form.INVALID:
        if isinstance(outcome, Raised):
            return Judgement(Verdict.PASS)
        return _failed(Verdict.MISMATCH, "accepted", check, call, "the call is not valid, but gave an answer")

    answer = check.reference(*call.args, **call.plain.kwargs)
    several = isinstance(answer, tuple)
    expectations = [as_expectation(each) for each in (answer if isinstance(answer, tuple) else [answer])]
    if isinstance(outcome, Raised):
        if any(isinstance(each, Expected) and each.refusable for each in expectations):
            return Judgement(Verdict.PASS)
        defect = _behind_error(check, call, expectations[0], outcome.message, defects)
        return _failed(
            Verdict.MISMATCH, defect.cause if defect else "raised", check, call, outcome.message, defect
        )
    if len(outcome.outputs) != len(expectations):
        detail = f"expected {len(expectations)} outputs, got {len(outcome.outputs)}"
        return _failed(Verdict.MISMATCH, "outputs", check, call, detail)

    expectations = with_joint_claims(expectations, outcome.outputs)
    failures, errors = list(_seed_failures(check, call, target, outcome)), []
    if outcome.changed_input:
        failures += _failed(
            Verdict.MISMATCH, "changed-input", check, call, "an input has other bits afterwards"
        ).failures
    for number, (expected, actual) in enumerate(zip(expectations, outcome.outputs, strict=True)):
        comparison = compare(expected, actual)
        errors.append(comparison.worst_ulp)
        attributed = list(_attributed(check, call, number, expected, actual, comparison, defects))
        for cause, wrong, defect in _arbitrated(check, call, number, expected, actual, attributed):
            example = Example(
                check.name_arguments(call), call.kwargs, number if several else None, form=call.form.value
            )
            failures.append(Failure(cause, with_results(example, expected, actual, wrong), defect))
    worst = max((error for error in errors if error is not None), default=None)
    return Judgement(Verdict.MISMATCH if failures else Verdict.PASS, tuple(failures), worst)


def _failed(
    verdict: Verdict, cause: str, check: Check, call: Call, detail: str, defect: KnownDefect | None = None
) -> Judgement:
    example = Example(check.name_arguments(call), call.kwargs, detail=detail, form=call.form.value)
    return Judgement(verdict, (Failure(cause, example, defect),))


def _behind_error(
    check: Check, call: Call, expected: Expected | Property, message: str, defects: Sequence[KnownDefect]
) -> KnownDefect | None:
    for defect in defects:
        if defect.raises and defect.raises in message and defect.applies_to(check, expected.dtype):
            right = expected.value if isinstance(expected, Expected) else np.zeros(expected.shape)
            names = vocabulary(check, call.plain, expected, round_to(right, expected.dtype))
            if np.all(evaluate(defect.when, names | {"form": call.form.value})):
                return defect
    return None


def _arbitrated(
    check: Check,
    call: Call,
    output: int,
    expected: Expected | Property,
    actual: Array,
    faults: Sequence[_Fault],
) -> Iterator[_Fault]:
    """The faults that the arbiter lets stand. Without any, it audits an element now and then."""
    if not (isinstance(expected, Expected) and check.follows_torch and actual.size):
        yield from faults
        return
    ask = partial(second_opinion, check, call.plain, output, expected)
    if not faults:
        # Which passes are audited follows from the answer, so a case always gets the same verdict.
        place, skipped = divmod(zlib.crc32(actual.flat[:64].tobytes()), _PASSES_FOR_AN_AUDIT)
        if not skipped:
            ask(np.unravel_index(place % actual.size, actual.shape))
    for cause, wrong, defect in faults:
        if wrong is not None:
            wrong = wrong.copy()
            for index in map(tuple, np.argwhere(wrong)):
                corrected = ask(index)
                if corrected is None or not is_right(corrected, actual, index):
                    break
                wrong[index] = False  # on the bound's very edge, where the reference's last digit decided
        if wrong is None or wrong.any():
            yield cause, wrong, defect


def _seed_failures(check: Check, call: Call, target: Target, first: Returned) -> Iterator[Failure]:
    """The same seed gives the same values, and another seed gives others."""
    if "seed" not in call.kwargs:
        return

    def repeats(seed: int) -> bool:
        again = target.call(*request(check, call.given(seed=seed)))
        bits = [output.tobytes() for output in first.outputs]
        return isinstance(again, Returned) and [output.tobytes() for output in again.outputs] == bits

    example = Example(check.name_arguments(call), call.kwargs, actual=first.outputs[0])
    if not repeats(call.kwargs["seed"]):
        yield Failure("seed", replace(example, detail="the same seed gave another answer"))
    elif first.outputs[0].size >= _ENOUGH_TO_DIFFER and repeats(call.kwargs["seed"] + 1):
        yield Failure("seed", replace(example, detail="the next seed gave the same values"))


def _attributed(
    check: Check,
    call: Call,
    output: int,
    expected: Expected | Property,
    actual: Array,
    comparison: Comparison,
    defects: Sequence[KnownDefect],
) -> Iterator[_Fault]:
    """Gives each wrong element to the first known defect that explains it. The rest keep their cause."""
    if not comparison.faults or comparison.faults.keys() & {"dtype", "shape"}:
        yield from ((cause, None, None) for cause in comparison.faults)
        return
    # A claim that fails as a whole is explained only if every element is.
    whole = np.ones(actual.shape, bool)
    unexplained = np.any([whole if wrong is None else wrong for wrong in comparison.faults.values()], axis=0)
    candidates = [
        defect for defect in defects if defect.applies_to(check, actual.dtype) and not defect.raises
    ]
    right_answers = [expected, *(expected.alternatives if isinstance(expected, Expected) else ())]
    form = {"form": call.form.value}
    vocabularies = [
        vocabulary(check, call.plain, answer, actual, output) | form for answer in right_answers if candidates
    ]
    for defect in candidates:
        described = np.any([defect.explains(names) for names in vocabularies], axis=0)
        if (explained := unexplained & described).any():
            yield defect.cause, np.asarray(explained), defect
            unexplained = unexplained & ~explained
    for cause, wrong in comparison.faults.items():
        if wrong is None:
            if unexplained.any() or not actual.size:
                yield cause, None, None
        elif (wrong & unexplained).any():
            yield cause, np.asarray(wrong & unexplained), None
