"""Bound calls do what calling their kernels in turn would do."""

import gc

import numpy as np
import pytest

from countwise.kernels.calls import Calls, bindable


@bindable
def _add(amounts, factor, is_negative, totals):
    for row in range(len(amounts)):
        for column in range(amounts.shape[1]):
            totals[column] += amounts[row, column] * (-factor if is_negative else factor)


@bindable
def _exceeds(totals, limit):
    return totals[0] > limit


@bindable
def _refuse(totals):
    if totals[0]:
        raise IndexError("refused")


@pytest.mark.parametrize("brief", [False, True])
def test_calls_see_what_is_written_into_their_arrays(brief):
    amounts, totals = np.zeros((4, 3), np.int32), np.zeros(3)
    calls = Calls([_add(amounts, 2.5, False, totals), _add(amounts[::2], 1, True, totals)], brief)
    amounts[:] = np.arange(12).reshape(4, 3)
    expected = 2.5 * amounts.sum(0) - amounts[::2].sum(0)
    del amounts
    gc.collect()
    assert calls.run() == 0
    assert totals.tolist() == expected.tolist()


def test_a_call_that_returns_true_stops_the_others():
    totals = np.zeros(1)
    calls = Calls([_exceeds(totals, 1.5), _add(np.ones((1, 1), np.int32), 1.0, False, totals)])
    assert [calls.run() for _ in range(4)] == [0, 0, 2, 2]
    assert totals[0] == 2
    assert (calls.run(1), totals[0]) == (0, 3)


def test_an_error_reaches_python():
    with pytest.raises(IndexError, match="refused"):
        Calls([_refuse(np.ones(1))]).run()
