import runpy
from pathlib import Path

import numpy as np
from scipy import stats

from tests.support.truth import assert_moments


def test_the_example_gives_the_exact_posterior(capsys):
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "hubble.py"))
    result = example["result"]
    assert result.metadata["compiled"]
    assert "Converged" in capsys.readouterr().out
    # With these priors the line is Student's t about least squares, with 22 degrees of freedom.
    line = stats.linregress(example["DISTANCE"], example["VELOCITY"])
    sd = np.array([line.stderr, line.intercept_stderr]) * np.sqrt(22 / 20)
    assert_moments(result.positions[..., :2], [line.slope, line.intercept], sd)
