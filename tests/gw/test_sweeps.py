import csv

import numpy as np
import pytest

from ensemblemcmc import gw
from ensemblemcmc.gw.parameters import NAMES
from tests.gw import cases
from tests.gw.cases import BLACK_HOLES

BRIEF = gw.Settings(n_chains=16, warmup_steps=50, ess_target=500)


def test_the_suites_are_the_published_ones():
    spin, mass = gw.Suite().problems(), gw.Suite(kind="mass").problems()
    totals = [round(problem.mass1 + problem.mass2, 1) for problem in spin]
    assert totals == [2.8, 4.1, 5.9, 8.6, 12.4, 18.0, 26.2, 38.0, 55.1, 80.0]
    assert [problem.spin_max for problem in spin] == [0.05] * 3 + [0.9] * 7
    found = spin[8].mass1, spin[8].spin1z, spin[8].spin2z, spin[8].target_snr, spin[8].duration
    assert found == (27.56067, 0.589736, -0.622279, 17.7687, 16)
    assert [problem.duration for problem in mass] == [2048, 512, 256, 64, 32, 8]
    snrs = [round(problem.target_snr, 1) for problem in mass]
    assert snrs == [21.6, 19.6, 22.2, 21.2, 17.6, 22.9]


def test_the_spinning_black_holes_pass_and_fill_the_edge():
    rows = gw.sweep(gw.Suite().problems(), indices=range(3, 10))
    assert all(row["converged"] for row in rows)
    shares = {row["index"]: row["eta_edge_share"] for row in rows}
    for index, share in (6, 0.137), (8, 0.151), (9, 0.177):  # by importance sampling with LAL
        assert shares[index] == pytest.approx(share, abs=0.02)


def test_a_sweep_in_parts_fills_one_table_with_the_same_runs(tmp_path):
    problems = gw.Suite(n_injections=2, total_mass_min=50).problems()
    whole = gw.sweep(problems, settings=BRIEF, setup_cache=tmp_path)
    for index in 1, 0, 1:
        gw.sweep(
            problems,
            settings=BRIEF,
            indices=[index],
            setup_cache=tmp_path,
            outdir=tmp_path,
            plot=False,
        )
    rows = list(csv.DictReader((tmp_path / "sweep_summary.csv").read_text().splitlines()))
    assert [float(row["min_ess"]) for row in rows] == [whole[1]["min_ess"], whole[0]["min_ess"]]


def test_an_injection_that_fails_its_setup_costs_no_other():
    problems = [gw.Problem(**BLACK_HOLES | {"target_snr": snr}, noise_seed=3) for snr in (1e5, 20)]
    failed, passed = gw.sweep(problems, settings=BRIEF, binning=gw.Binning(max_rb_refinements=0))
    assert (failed["converged"], passed["converged"]) == (False, True)
    assert "parity guard" in failed["reasons"]


def saved(path, samples, names=NAMES):
    np.savez(path, names=names, samples=samples)
    return path


def test_two_seeds_differ_by_about_the_floor():
    found = gw.compare(cases.black_hole_run(), cases.black_hole_run(seed=1))
    assert found.agrees()
    assert (np.abs(np.log(found.js / found.js_floor)) < np.log(2)).all()
    assert (np.abs(found.shift) < 4 * found.shift_floor).all()


def test_a_known_shift_is_measured_whatever_the_order_of_the_columns(tmp_path):
    first, second = np.random.default_rng(0).normal(size=(2, 100_000, 4))
    second[:, 1] += 0.4
    found = gw.compare(
        saved(tmp_path / "a.npz", first), saved(tmp_path / "b.npz", second[:, ::-1], NAMES[::-1])
    )
    assert not found.agrees()
    np.testing.assert_allclose(found.shift, [0, 0.4, 0, 0], atol=0.025)
    assert found.js[1] == pytest.approx(0.4**2 / 8 / np.log(2), rel=0.1)
    np.testing.assert_allclose(found.shift_floor, np.sqrt(np.pi / 100_000), rtol=0.4)


@pytest.mark.parametrize(
    ("samples", "names", "message"),
    [
        (np.ones((9, 4)), NAMES, "has 9 samples"),
        (np.full((999, 4), np.nan), NAMES, "NaN"),
        (np.ones((999, 4)), NAMES, "the same value"),
        (np.ones((999, 4)), list("abcd"), "`names` that include chirp_mass"),
        (np.ones((4, 999)), NAMES, "has the shape"),
        (np.ones((999, 4), object), NAMES, "is not an .npz file"),
    ],
)
def test_a_file_that_cannot_be_compared_is_refused(tmp_path, samples, names, message):
    path = saved(tmp_path / "a.npz", samples, names)
    with pytest.raises(ValueError, match=message):
        gw.compare(path, path)
