import csv
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ensemblemcmc import cli
from ensemblemcmc.gw.outputs import save_report
from ensemblemcmc.gw.parameters import NAMES
from tests.gw import cases
from tests.gw.cases import BLACK_HOLES

SOURCE = [f"--{name.replace('_', '-')}={value}" for name, value in BLACK_HOLES.items()]
BRIEF = "--n-chains=16", "--warmup-steps=50", "--ess-target=500"


@pytest.fixture(autouse=True)
def _in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*arguments):
    return cli.main(["gw", *arguments])


def run(*flags):
    return command("run", *SOURCE, "--no-plot", *flags)


def test_a_run_writes_what_the_api_returns(capsys):
    assert command("run", *SOURCE, "--outdir", "out") == 0
    printed = capsys.readouterr()
    assert "Converged" in printed.out
    assert "block 1: R-hat" in printed.err
    expected, file = cases.black_hole_run(), np.load("out/samples.npz")
    assert tuple(file["names"]) == NAMES
    np.testing.assert_array_equal(file["samples"], expected.result.samples)
    assert file["log_prob"].shape == (len(file["samples"]),)
    np.testing.assert_allclose(file["truth"], [792**0.6 / 58**0.2, 792 / 58**2, 0.3, -0.5])
    assert (file["rhat"] < 1.01).sum() == (file["ess"] >= 2000).sum() == 4
    assert file["snr"] == 20
    report = json.loads(Path("out/timings.json").read_text())
    assert report["converged"]
    assert {"setup", "warmup", "production", "total"} < report["seconds"].keys()
    assert Path("out/corner.png").read_bytes().startswith(b"\x89PNG")


def test_the_corner_plot_marks_the_true_masses_and_effective_spin():
    from matplotlib import pyplot

    figure = cases.black_hole_run().plot_corner()
    diagonal = np.reshape(figure.axes, (7, 7)).diagonal()[4:]
    assert [panel.get_title().split()[0] for panel in diagonal] == ["m1", "m2", "chi_eff"]
    marks = [panel.lines[0].get_xdata()[0] for panel in diagonal]
    np.testing.assert_allclose(marks, [36, 22, (36 * 0.3 - 22 * 0.5) / 58])
    pyplot.close(figure)


def test_different_jobs_do_not_share_a_default_directory(capsys):
    assert [run(*BRIEF, "--quiet", "--seed", seed) for seed in "001"] == [0, 0, 0]
    assert len(list(Path().glob("gw-run-*/samples.npz"))) == 2
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    "limit", ["--max-minutes 1e-9", "--max-production-blocks 1 --ess-target 1e6"]
)
def test_an_unconverged_run_fails(limit, capsys):
    assert run(*BRIEF, *limit.split()) == 1
    assert "NOT CONVERGED" in capsys.readouterr().out


@pytest.mark.parametrize("slow", ["--f-ref 1e5", "--epsilon 32 --noise-seed 3"])
def test_the_budget_ends_a_setup_of_many_fringes_or_refinements(slow, capsys):
    assert run(*slow.split(), "--max-minutes", "1e-9") == 1
    assert "the setup used up max_minutes" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --duration 64", "longer than the duration"),
        ("run --spin1z 1.1", "Kerr limit"),
        ("run --spin2z -0.01", "leaves out the true value"),
        ("run --spin1z -.1e-1 --spin2z -5e-2", "leaves out the true value"),
        ("run --quick --psd-file curve.txt", "curve.txt, line 2"),
        ("run --quick --psd-file missing.txt", "missing.txt"),
        ("run --n-chains 8.5", "n_chains"),
        ("run --seed -1", "seed"),
        ("run --reference curve.txt", "is not an .npz file"),
        ("sweep --only-indices 10", "from 0 to 9"),
        ("sweep --spin-max-bh 1.5", "at most 1"),
        ("sweep --duration-max 64", "longer than the duration"),
        ("sweep --only-indices 9 --psd-file curve.txt", "curve.txt, line 2"),
        ("compare curve.txt curve.txt", "is not an .npz file"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(arguments, message, capsys):
    Path("curve.txt").write_text("5 1e-46\n10 oops\n")
    assert command(*arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert os.listdir() == ["curve.txt"]


def test_compare_and_reference_tell_like_from_unlike(capsys):
    cases.black_hole_run().save("a", plot=False)
    assert run("--outdir", "b", "--seed", "1", "--reference", "a/samples.npz") == 0
    assert run(*BRIEF, "--outdir", "c", "--noise-seed", "1", "--reference", "a") == 1
    capsys.readouterr()
    assert command("compare", "a", "b/samples.npz") == 0
    assert "median shift" in capsys.readouterr().out
    assert command("compare", "a", "b", "c") == 1
    assert "DIFFERS" in capsys.readouterr().out


def test_listing_and_setting_up_sample_nothing(capsys):
    assert command("sweep", "--suite", "mass", "--dry-run", "--start-index", "4") == 0
    assert [line[0] for line in capsys.readouterr().out.splitlines()] == ["4", "5"]
    assert run("--setup-only", "--setup-cache", "cache") == 0
    assert "SNR 20.00" in capsys.readouterr().out
    assert [path.suffix for path in Path().glob("*/*")] == [".h5"]


def test_a_sweep_tabulates_and_overlays_its_kernels():
    flags = "sweep", "--only-indices", "9", "--outdir", "out"
    assert command(*flags, "--kernels", "ensemble", "mala") == 0
    first, second = csv.DictReader(Path("out/sweep_summary.csv").read_text().splitlines())
    assert (first["kernel"], second["kernel"]) == ("ensemble", "mala")
    assert first["setup_seconds"] == second["setup_seconds"]
    assert 0 < float(second["js"]) < 3 * float(second["js_floor"])
    assert Path("out/09_80.0Msun/corner.png").exists()
    assert Path("out/09_80.0Msun/mala/samples.npz").exists()
    assert command(*flags, "--no-plot", "--max-minutes", "1e-9") == 1


@pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="needs numba-cuda")
@pytest.mark.parametrize("simulate", [True, False], ids=["simulator", "stand_in_gpu"])
def test_cuda_draws_what_the_cpu_does(simulate):
    """Only the stand-in shows that the waveform compiles for a GPU."""
    tiny = "--n-chains=8", "--warmup-steps=4", "--block-draws=8", "--max-production-blocks=1"
    assert run(*tiny, "--outdir=cpu") == 1
    arguments = "gw", "run", *SOURCE, *tiny, "--no-plot", "--executor=cuda", "--outdir=device"
    root = str(Path(__file__).parents[2])
    environment = {"NUMBA_ENABLE_CUDASIM": str(int(simulate)), "PYTHONPATH": root}
    script = "" if simulate else "import tests.support.stand_in_gpu\n"
    script += "from ensemblemcmc import cli\ncli.main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert "limit of 1 production block" in done.stdout, done.stderr
    cpu, device = (np.load(f"{name}/samples.npz")["samples"] for name in ("cpu", "device"))
    assert len(np.unique(cpu, axis=0)) > 16
    np.testing.assert_allclose(device, cpu, rtol=1e-7)


def test_ctrl_c_has_its_own_status(monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("ensemblemcmc.gw.sampling.ensemble.EnsembleSampler.block", interrupt)
    assert run() == 130
    assert "same command resumes" in capsys.readouterr().err


def test_the_next_write_removes_what_a_killed_one_left(tmp_path):
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        pass
    kept = {f".{os.getppid()}.report.json", ".mine.report.json"}
    for name in *kept, f".{ended.pid}.report.json":
        (tmp_path / name).touch()
    save_report(tmp_path / "report.json", {})
    assert set(os.listdir(tmp_path)) == {*kept, "report.json"}
