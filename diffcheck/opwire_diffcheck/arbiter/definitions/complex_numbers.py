"""Complex numbers."""

from opwire_diffcheck.arbiter.numbers import Definition, mp, of_input

ELEMENTWISE: dict[str, Definition] = {
    "polar": lambda abs, angle: abs * mp.expj(angle),
    "angle": of_input(mp.arg),
    "sgn": of_input(mp.sign),
}
CUT_ALONG_AN_AXIS = ["angle"]
UNPROMOTED = ["polar"]
