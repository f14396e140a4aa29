"""`fit` on a device. `test_device.py` runs this apart, in the CUDA simulator."""

import numba
import pytest

import ensemblemcmc as em
from tests.fitting.targets import assert_within_error, fit


@numba.njit
def half_normal(x):
    return -(x[0] ** 2 + x[1] ** 2) / 2


def test_fit_converges_and_resumes(tmp_path):
    options = {"bounds": [(0, None), None], "executor": em.CUDAExecutor(), "ess": 700}
    options["checkpoint"] = tmp_path / "fit.h5"
    with pytest.warns(em.ConvergenceWarning):
        fit(half_normal, [3.0, 3.0], max_evaluations=1500, **options)
    assert_within_error(fit(half_normal, [3.0, 3.0], **options), [0.7979, 0], [0.6028, 1])
