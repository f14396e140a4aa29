"""The disk cache of compiled code: what it may hold, and how it fails."""

import numba
import numpy as np

from ensemblemcmc import gradient
from ensemblemcmc.gradient.kernels.metric import metric_callback, new_metric
from ensemblemcmc.gradient.workspace import new_workspace


def test_no_model_gets_the_code_of_an_earlier_one():
    for mean in 0.0, 50.0:
        density = numba.njit(lambda x: -((x[0] - mean) ** 2) / 2)  # noqa: B023
        slope = numba.njit(lambda x: (mean - x[0],))  # noqa: B023
        chains = gradient.Chains(density, [[1.0]], gradient=slope)
        value, slopes = chains.evaluate_with_gradients([2.0])
        assert (value, *slopes) == (-((2 - mean) ** 2) / 2, mean - 2)


def test_no_kernel_gets_the_metric_of_an_earlier_one():
    for matrix in np.eye(2), 3 * np.eye(2):
        metric = new_metric(work := new_workspace(2))
        metric_callback(numba.njit(lambda x: matrix), work, metric)()  # noqa: B023
        np.testing.assert_array_equal(metric.root, matrix)
