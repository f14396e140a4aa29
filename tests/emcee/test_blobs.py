import numpy as np
import pytest

from ensemblemcmc import emcee
from ensemblemcmc.emcee.backends import HDFBackend
from tests.emcee.support import new_sampler, plain, run, with_blobs
from tests.support.ensembles import cloud

START = 0.1 * cloud()  # so that whatever depends on the tails first happens during the run


@pytest.fixture(params=["memory", "file", "propose"])
def options(request, tmp_path):
    return {
        "memory": {},
        "file": {"backend": HDFBackend(tmp_path / "chain.h5")},
        "propose": {"moves": emcee.moves.StretchMove(randomize_split=False)},
    }[request.param]


@pytest.mark.parametrize("outside", [-np.inf, (-np.inf, 0), (-np.inf, None), (-np.inf, [1, 2])])
def test_what_is_returned_outside_the_support_spoils_nothing(options, outside):
    sampler = run(lambda x: (plain(x), x[0]) if x[0] < 0.5 else outside, 30, START, **options)
    np.testing.assert_array_equal(sampler.get_blobs(), sampler.get_chain()[..., 0], strict=True)


def test_a_walker_that_starts_outside_has_a_blank_blob():
    start = START.copy()
    start[0] = 99
    with pytest.warns(RuntimeWarning, match="Walker 0"):
        sampler = run(lambda x: (plain(x), x[0]) if x[0] < 9 else -np.inf, 1, start)
    assert np.isnan(sampler.get_blobs()[0]).tolist() == [True] + [False] * 15


@pytest.mark.parametrize(
    "blob",
    [
        lambda x: x[0] if x[0] > 0.5 else 0,
        lambda x: "tail" * 3 if x[0] > 0.5 else "core",
        lambda x: None if x[0] > 0.5 else x[0],
        lambda x: x[: 2 + (x[0] > 0.5)].copy(),
        lambda x: x[: 2 + (x[0] > 0)].copy(),
    ],
    ids=["int to float", "strings", "None", "ragged later", "ragged at once"],
)
def test_blobs_widen_and_are_never_cut(options, blob):
    sampler = run(lambda x: (plain(x), blob(x)), 30, START, **options)
    sampler.run_mcmc(sampler.get_last_sample(), 5)
    chain = sampler.get_chain(flat=True)
    assert (chain[:, 0] > 0.5).any()
    for position, stored in zip(chain, sampler.get_blobs(flat=True), strict=True):
        np.testing.assert_array_equal(stored, blob(position))


def test_structured_blobs(options):
    def function(x):
        return [plain(x), x[0], int(x[1] > 0)] if x[0] < 0.5 else -np.inf

    sampler = run(function, 30, START, blobs_dtype=[("a", float), ("b", int)], **options)
    np.testing.assert_array_equal(sampler.get_blobs()["a"], sampler.get_chain()[..., 0])
    np.testing.assert_array_equal(sampler.get_blobs()["b"], sampler.get_chain()[..., 1] > 0)


@pytest.mark.parametrize("collect", [list, np.array])
def test_vectorized_blobs(collect):
    sampler = run(lambda xs: collect([with_blobs(x) for x in xs]), vectorize=True)
    np.testing.assert_array_equal(sampler.get_blobs(), run(with_blobs).get_blobs())


def test_inconsistent_blobs_are_explained():
    with pytest.raises(ValueError, match="Only -inf may come without"):
        run(lambda x: with_blobs(x) if x[0] > 0 else plain(x))
    with pytest.raises(ValueError, match="the start has none"):
        new_sampler(with_blobs).run_mcmc(emcee.State(cloud(), np.zeros(16)), 5)
    with pytest.raises(ValueError, match="returns none"):
        new_sampler().run_mcmc(emcee.State(cloud(), np.zeros(16), np.zeros(16)), 5)
