import numpy as np
import pytest

import ensemblemcmc as em
from tests.support.ensembles import cloud


@pytest.mark.parametrize("progress", [False, True])
def test_a_warning_points_at_the_users_line(progress):
    state = em.initialize(1, lambda x: -np.inf, cloud(), compile=False)
    with pytest.warns(em.StalledWarning) as caught:
        state.step(40, progress=progress)
    assert {warning.filename for warning in caught} == {__file__}
