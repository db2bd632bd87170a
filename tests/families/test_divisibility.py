import pytest

import opwire


@pytest.mark.parametrize("dtype", [opwire.int32, opwire.int64], ids=str)
def test_an_lcm_that_would_crash_is_refused_and_its_neighbours_are_not(session, dtype):
    lowest, others = opwire.tensor([opwire.iinfo(dtype).min], dtype=dtype), opwire.arange(1, 20, dtype=dtype)
    for lcm in opwire.lcm, opwire.Tensor.lcm_:
        with pytest.raises(opwire.RefusedError, match="overflows"):
            lcm(lowest.repeat(19), others)
    assert lowest.lcm(lowest * 0).tolist() == [0]
