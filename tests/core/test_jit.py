"""Functions that are compiled only as part of their callers."""

import numpy as np
import pytest

from qtexture._core.jit import inner, serial


@inner
def allocate_ones(count):
    if count == 0:
        raise ValueError("count is 0")
    return np.ones(count)


def call_allocate_ones(count):
    return allocate_ones(count)


def test_inner_results_and_exceptions_reach_python_from_compiled_and_cached_code():
    for _ in range(2):
        compiled = serial(call_allocate_ones)
        assert compiled(2).tolist() == [1, 1]
        with pytest.raises(ValueError, match="count is 0"):
            compiled(0)


def test_an_inner_function_called_from_python_is_interpreted():
    assert allocate_ones(2).tolist() == [1, 1]
