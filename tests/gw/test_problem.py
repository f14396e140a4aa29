import gzip

import numpy as np
import pytest

from ensemblemcmc import gw
from tests.gw.cases import BLACK_HOLES

ROWS = [(5.0, 4e-23), (7.0, 1e-23), (10.5, 2e-24), (100.0, 3e-25), (3000.0, 1.5e-24)]
CLEAN = "".join(f"{f} {asd}\n" for f, asd in ROWS)
ZIPPED = gzip.compress(CLEAN.encode(), mtime=0)


def inject(tmp_path, text, kind="asd_file"):
    path = tmp_path / "curve.txt"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return gw.Injection(gw.Problem(**BLACK_HOLES, **{kind: path}))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"duration": 512}, "longer than the duration of 512 s"),
        ({"spin1z": 1.2, "spin_max": 1}, "spin1z must be between -1 and 1"),
        ({"spin_min": -1.5}, "spin_min must be between -1 and 1"),
        ({"spin2z": 0.3}, "leaves out the true value 0.3. Widen it with spin_min and spin_max"),
        ({"mass1": 10}, "prior of eta.*eta_min"),
        ({"chirp_mass_min": 1.3}, "prior of chirp_mass"),
        ({"spin_max": 0}, "is empty"),
        ({"mass1": -1}, "mass1 must be above 0"),
        ({"distance": float("nan")}, "distance must be finite"),
        ({"distance": 100, "target_snr": 10}, "only one of distance and target_snr"),
        ({"f_max": 3000}, "above half the sampling_rate"),
        ({"f_min": 2000}, "band ends at 1843 Hz"),
        ({"mass1": 4000, "mass2": 4000}, "signal ends at 5.076 Hz"),
        ({"f_min": 1}, "the limit is 67,108,864"),
        ({"dec": -23.4}, "radians"),
        ({"noise_seed": -1}, "noise_seed must be at least 0"),
        ({"detectors": "H1, L1, H1"}, "each site once"),
        (BLACK_HOLES | {"detectors": "H7"}, "no detector 'H7'"),
        (BLACK_HOLES | {"psd": "Quantum"}, "no noise curve 'Quantum'.*CosmicExplorerP1600143"),
    ],
)
def test_impossible_problems_are_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        gw.Injection(gw.Problem(**fields))


def test_the_heavier_body_comes_first_with_its_spin():
    swapped = BLACK_HOLES | {"mass1": 22, "mass2": 36, "spin1z": -0.5, "spin2z": 0.3}
    np.testing.assert_array_equal(gw.Problem(**swapped).truth, gw.Problem(**BLACK_HOLES).truth)


def test_a_curve_that_lalsuite_gives_as_a_function_is_read_at_our_frequencies():
    import lalsimulation

    injection = gw.Injection(gw.Problem(**BLACK_HOLES, psd="aLIGOZeroDetHighPower"))
    expected = map(lalsimulation.SimNoisePSDaLIGOZeroDetHighPower, injection.frequencies[[0, -1]])
    np.testing.assert_allclose(injection.psd[[0, -1]], list(expected), rtol=1e-12)


def test_a_file_is_interpolated_as_lalsuite_does_it(tmp_path):
    import lal
    import lalsimulation

    asd = inject(tmp_path, CLEAN)
    series = lal.CreateREAL8FrequencySeries("", 0, 0, 1 / asd.segment, lal.SecondUnit, 40_000)
    lalsimulation.SimNoisePSDFromFile(series, 5.0, str(tmp_path / "curve.txt"))
    np.testing.assert_allclose(asd.psd, series.data.data[asd.band], rtol=1e-11)
    psd = inject(tmp_path, "".join(f"{f} {value**2}\n" for f, value in ROWS), "psd_file")
    np.testing.assert_allclose(psd.psd, asd.psd, rtol=1e-12)
    (tmp_path / "curve.gz").write_bytes(ZIPPED)
    zipped = gw.Injection(gw.Problem(**BLACK_HOLES, asd_file=tmp_path / "curve.gz"))
    np.testing.assert_array_equal(zipped.psd, asd.psd)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "2024 design curve\n\nfrequency (Hz),ASD\n" + CLEAN.replace(" ", ", ") + ",\n",
        "% from MATLAB\n" + CLEAN.replace(" ", "\t").replace("\n", " # note\n"),
        "".join(f'"{f}";"{asd}"\n' for f, asd in reversed(ROWS)),
        "0 0\n1 nan\n" + CLEAN + CLEAN,
    ],
)
def test_files_as_people_save_them_read_like_a_clean_one(tmp_path, text):
    np.testing.assert_array_equal(inject(tmp_path, text).psd, inject(tmp_path, CLEAN).psd)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no table"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace(".", ","), "line 1: '5,0 4e-23'.*decimal points"),
        (CLEAN.replace("\n", " 1e-24\n"), "line 1.*two numbers"),
        (CLEAN.replace("3e-25", "n/a"), "line 4"),
        (CLEAN.replace("3e-25", "-3e-25"), "at 100 Hz. It must be positive"),
        (CLEAN.replace("3e-25", "nan"), "at 100 Hz. It must be positive"),
        ("".join(f"{asd} {f}\n" for f, asd in ROWS), "first column.*holds no frequencies"),
        (CLEAN + "100 4e-25\n", "several values for 100 Hz"),
        (CLEAN.replace("3000", "1000"), "covers 5 to 1000 Hz.*f_max"),
        (CLEAN.replace("e-2", "e-4"), "given as psd_file"),
    ],
)
def test_a_malformed_file_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        inject(tmp_path, text)


@pytest.mark.parametrize("content", [CLEAN.encode(), ZIPPED[:-20], ZIPPED[:10] + b"\xff" * 40])
def test_a_damaged_gzip_file_is_refused(tmp_path, content):
    (tmp_path / "curve.gz").write_bytes(content)
    with pytest.raises(ValueError, match=r"curve\.gz is not a whole gzip file"):
        gw.Injection(gw.Problem(**BLACK_HOLES, asd_file=tmp_path / "curve.gz"))


def test_an_asd_is_not_taken_for_a_psd(tmp_path):
    with pytest.raises(ValueError, match="given as asd_file"):
        inject(tmp_path, CLEAN, "psd_file")


def test_a_notch_wider_than_a_bin_only_removes_its_frequencies(tmp_path):
    inject(tmp_path, CLEAN + "100.1 inf\n200 inf\n200.1 1e-24\n")
    setup = gw.prepare(gw.Problem(**BLACK_HOLES, asd_file=tmp_path / "curve.txt", noise_seed=1))
    assert setup.parity.error < 0.02
    assert np.isinf(setup.injection.psd[np.abs(setup.injection.frequencies - 150) < 49]).all()
