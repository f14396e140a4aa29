import numpy as np
import pytest

import ensemblemcmc as em
from ensemblemcmc.storage import FormatError, RecordFile


@pytest.mark.parametrize("draws", [0, 500])
def test_everything_comes_back(make_result, tmp_path, draws):
    result = make_result(
        draws,
        coupled=False,
        names=["θ/2", r"$\alpha$", "__import__('os')"],
        required_ess=123,
        notes=["Chain 1 was rescued."],
        objections=["2 transitions diverged."],
        statistics={"diverging": np.eye(draws, 8, dtype=bool), "a/b": np.ones((draws, 8, 2))},
        metadata={"seed": 2**100, "moves": {"de": 0.25}, "bounds": [(0, np.inf), None]},
    )
    result.save(tmp_path / "run.h5")
    loaded = em.Result.load(tmp_path / "run.h5")
    np.testing.assert_equal(vars(loaded), vars(result))
    assert loaded.statistics["diverging"].dtype == bool
    assert repr(loaded) == repr(result)


@pytest.mark.parametrize("dtype", [np.float32, np.longdouble])
def test_precision_is_kept(make_result, tmp_path, dtype):
    positions = np.random.default_rng(1).standard_normal((500, 8, 3)).astype(dtype) / 3
    make_result(positions=positions).save(tmp_path / "run.h5")
    loaded = em.Result.load(tmp_path / "run.h5")
    np.testing.assert_array_equal(loaded.positions, positions, strict=True)
    assert loaded.converged


def test_a_failed_save_keeps_the_earlier_result(make_result, tmp_path):
    path = tmp_path / "run.h5"
    make_result(10).save(path)
    make_result(20).save(path)
    with pytest.raises(TypeError, match="no pickles"):
        make_result(30, metadata={"model": object()}).save(path)
    assert len(em.Result.load(path).positions) == 20


@pytest.mark.parametrize(("kind", "version"), [("checkpoint", 1), ("result", 2)])
def test_other_files_are_neither_loaded_nor_overwritten(make_result, tmp_path, kind, version):
    other = RecordFile(tmp_path / "run.h5", kind, version)
    other.save({"precious": 1})
    for action in em.Result.load, make_result().save:
        with pytest.raises(FormatError):
            action(tmp_path / "run.h5")
    assert other.load() == {"precious": 1}
