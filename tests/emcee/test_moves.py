import itertools

import numpy as np
import pytest
from scipy import stats

from ensemblemcmc import StalledWarning, emcee
from ensemblemcmc.emcee import moves
from tests.emcee.support import assert_same_run, new_sampler, plain, run
from tests.support.ensembles import cloud, normal
from tests.support.truth import assert_moments


class Scaling(moves.RedBlueMove):
    """The stretch move, as a user would write it."""

    power = 1

    def get_proposal(self, s, c, random):
        others = np.concatenate(c)
        others = others[random.randint(len(others), size=len(s))]
        log_z = random.uniform(-0.7, 0.7, len(s))
        return others + np.exp(log_z)[:, None] * (s - others), self.power * s.shape[1] * log_z


class OwnPropose(moves.StretchMove):
    def propose(self, model, state):
        self.calls = getattr(self, "calls", 0) + 1
        return super().propose(model, state)


def drift(coords, random):
    """An autoregressive step, which needs its Hastings term."""
    new = 0.6 * coords + random.randn(*coords.shape)
    return new, ((new - 0.6 * coords) ** 2 - (coords - 0.6 * new) ** 2).sum(axis=1) / 2


def vectorized(x, scale=1.0):
    return -0.5 * np.sum((x / scale) ** 2, axis=1)


def sample_normal(move, dim, scale=1.0, steps=3000):
    start = scale * cloud(max(32, 4 * dim), dim)
    sampler = run(vectorized, steps, start, moves=move, vectorize=True, args=[scale])
    return sampler.get_chain(discard=100)


@pytest.mark.parametrize(("dim", "scale"), [(1, 1e-6), (2, 1.0), (6, 1e5)])
@pytest.mark.parametrize(
    "make",
    [
        lambda _: moves.StretchMove(nsplits=3),
        lambda _: moves.DEMove(),
        lambda _: moves.DESnookerMove(),
        lambda _: [(moves.DEMove(), 0.8), (moves.DESnookerMove(), 0.2)],
        lambda _: moves.WalkMove(),
        lambda _: moves.WalkMove(s=3, nsplits=4),
        lambda _: moves.KDEMove(),
        lambda _: moves.KDEMove(0.4, nsplits=4),
        lambda scale: moves.GaussianMove(scale**2, factor=3),
        lambda scale: moves.GaussianMove(4 * scale**2, mode="random"),
        lambda scale: moves.GaussianMove(4 * scale**2, mode="sequential"),
    ],
)
def test_built_in_moves_sample_a_normal(make, dim, scale):
    assert_moments(sample_normal(make(scale), dim, scale), 0, scale)


def test_snooker_keeps_the_variance_in_20_dimensions():
    """emcee gives 0.58."""
    assert sample_normal(moves.DESnookerMove(), 20, steps=4000).var() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    "move",
    [Scaling(), Scaling(randomize_split=False), OwnPropose(nsplits=3), moves.MHMove(drift)],
    ids=["engine", "fixed split", "propose", "MH"],
)
def test_own_moves_sample_a_normal(move):
    assert_moments(sample_normal(move, 3, steps=2000), 0, 1)


@pytest.mark.parametrize("randomize_split", [True, False])
def test_a_broken_hastings_term_is_noticed(randomize_split):
    move = Scaling(randomize_split=randomize_split)
    move.power = 0.8
    with pytest.raises(AssertionError, match="variance is off"):
        assert_moments(sample_normal(move, 3, steps=1500), 0, 1)


@pytest.mark.parametrize("method", [None, "silverman", 0.3, lambda kde: kde.n**-0.3])
def test_the_kde_factor_is_scipys(method):
    s, c = (
        cloud(5, 3, seed=1),
        [cloud(20, 3) @ [[2, 1, 0], [0, 1, 0], [0, 3, 9]], cloud(7, 3, seed=2)],
    )
    q, factors = moves.KDEMove(method).get_proposal(s, c, np.random.RandomState(0))
    kde = stats.gaussian_kde(np.concatenate(c).T, method)
    np.testing.assert_allclose(factors, kde.logpdf(s.T) - kde.logpdf(q.T), rtol=1e-9)


def test_a_full_covariance_gives_each_walker_its_own_step():
    covariance = np.array([[4e6, 1.8e3], [1.8e3, 1.0]])
    sampler = new_sampler(lambda x: 0.0, (4000, 2), moves=moves.GaussianMove(covariance))
    steps = sampler.run_mcmc(np.zeros((4000, 2)), 1, skip_initial_state_check=True).coords
    np.testing.assert_allclose(np.cov(steps.T), covariance, rtol=0.1)


def test_gaussian_modes_change_one_coordinate():
    def changed(mode):
        chain = run(lambda x: 0.0, 7, moves=moves.GaussianMove([1, 2, 3], mode)).get_chain()
        return np.diff(chain, axis=0) != 0

    assert (changed("sequential") == np.eye(3, dtype=bool)[[1, 2, 0] * 2, None]).all()
    assert (changed("random").sum(axis=2) == 1).all()
    assert changed("random")[0].any(axis=0).all()


def test_subclasses_get_their_hooks_called():
    calls = []

    class Noting(moves.DEMove):
        def setup(self, coords):
            super().setup(coords)
            self.g0 /= 1000
            calls.append("setup")

        def get_proposal(self, s, c, random):
            calls.append((s.shape, [group.shape for group in c]))
            return super().get_proposal(s, c, random)

    sampler = run(steps=1, moves=Noting(nsplits=4))
    assert calls == ["setup", *[((4, 3), [(4, 3)] * 3)] * 4]
    assert 0 < np.abs(sampler.get_chain()[0] - cloud()).max() < 0.01

    class Refusing(moves.StretchMove):
        def update(self, old_state, new_state, accepted, subset=None):
            return old_state

    assert (run(moves=Refusing()).get_chain() == cloud()).all()
    run(steps=7, moves=[(move := OwnPropose()), (moves.DEMove(), 0)])
    assert move.calls == 7


def test_tune_is_called_only_when_asked_for():
    class Tuned(moves.StretchMove):
        def tune(self, state, accepted):
            self.a += 1

    sampler = new_sampler(moves=(move := Tuned()))
    sampler.run_mcmc(cloud(), 5)
    assert move.a == 2
    sampler.run_mcmc(None, 5, tune=True)
    assert move.a == 7


def test_a_move_needs_only_propose_and_resumes_exactly():
    class Jitter:
        def propose(self, model, state):
            coords = state.coords + model.random.normal(size=state.coords.shape)
            log_prob = np.array(list(model.map_fn(model.log_prob_fn, coords)))
            return emcee.State(coords, log_prob), np.ones(len(coords), bool)

    mixture = [Jitter(), moves.StretchMove()]
    halves = run(steps=9, moves=mixture)
    new_sampler(moves=mixture, backend=halves.backend, seed=2).run_mcmc(None, 11)
    assert_same_run(halves, run(steps=20, moves=mixture))


def test_an_infinite_factor_always_accepts():
    gibbs = moves.MHMove(lambda x, random: (random.randn(*x.shape), np.full(len(x), np.inf)))
    assert (run(moves=gibbs).acceptance_fraction == 1).all()


def test_edits_to_a_move_count_from_the_next_step():
    sampler = new_sampler(moves=(move := moves.StretchMove()))
    for _ in sampler.sample(cloud(), iterations=3):
        move.a = 1 + 1e-9
    assert np.abs(np.diff(sampler.get_chain(), axis=0)).max() < 1e-7


def test_a_and_live_dangerously_are_honoured():
    with pytest.deprecated_call():
        assert_same_run(run(a=5.0), run(moves=moves.StretchMove(5.0)))
    start = cloud(5, 3)
    with pytest.raises(RuntimeError, match="at least 6 walkers"):
        run(start=start)
    with pytest.deprecated_call():
        assert run(start=start, live_dangerously=True).acceptance_fraction.any()


def test_one_walker_can_take_metropolis_steps():
    sampler = new_sampler(normal, (1, 2), moves=moves.GaussianMove(2.0))
    sampler.run_mcmc([[0, 0]], 40_000, skip_initial_state_check=True)
    assert_moments(sampler.get_chain(), 0, 1)


def test_long_double_reaches_every_move():
    kinds = moves.DEMove, moves.DESnookerMove, moves.WalkMove, moves.KDEMove, Scaling, OwnPropose
    centre, width = np.longdouble(1), np.longdouble(2e-17)
    start = centre + width * cloud(16, 2, np.longdouble)
    for move in *(kind() for kind in kinds), moves.GaussianMove(width**2):
        backend = emcee.backends.Backend(np.longdouble)
        sampler = run(lambda x: plain((x - centre) / width), 4, start, moves=move, backend=backend)
        assert (sampler.get_chain()[-1] != start).any()
        assert np.abs(sampler.get_chain() - centre).max() < 6 * width


def test_a_move_that_cannot_propose_says_so():
    sampler = new_sampler(moves=moves.KDEMove())
    with pytest.warns(StalledWarning, match="KDEMove could not make"):
        sampler.run_mcmc(cloud() * [1, 1, 0], 35, skip_initial_state_check=True)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: moves.StretchMove, TypeError, "expected a move"),
        (lambda: [], ValueError, "weights"),
        (lambda: [(moves.DEMove(), -1)], ValueError, "weights"),
        (lambda: moves.StretchMove(a=1), ValueError, "a must be finite and above 1"),
        (lambda: moves.StretchMove(nsplits=17), ValueError, "cannot form"),
        (lambda: moves.StretchMove(nsplits=1), ValueError, "outside the group"),
        (lambda: moves.WalkMove(s=9), ValueError, "needs 9 walkers"),
        (lambda: moves.KDEMove("wide"), ValueError, "bandwidth"),
        (lambda: moves.GaussianMove([1, 1]), ValueError, "for 2 dimensions, not 3"),
        (lambda: moves.GaussianMove(-1), ValueError, "negative variance"),
        (lambda: moves.GaussianMove([[1, 2], [2, 1]]), ValueError, "semi-definite"),
        (lambda: moves.GaussianMove(1, factor=0.5), ValueError, "at least 1"),
        (lambda: moves.MHMove(lambda x, _: (x[0], 0)), ValueError, "must propose positions"),
        (lambda: moves.MHMove(lambda x, _: (x * np.nan, 0)), ValueError, "NaN or infinite"),
        (moves.RedBlueMove, NotImplementedError, "must define get_proposal"),
    ],
)
def test_bad_moves_are_refused(make, error, message):
    with pytest.raises(error, match=message):
        run(moves=make())


@pytest.mark.parametrize("thickness", [1, 0])
def test_walk_steps_have_the_covariance_of_their_companions(thickness):
    companions = cloud(6, 2) @ [[3, 1], [0, thickness]]
    for s in None, 3:
        move, origin = moves.WalkMove(s), np.ones((40_000, 2))
        steps = move.get_proposal(origin, [companions], np.random.RandomState(0))[0] - origin
        subsets = itertools.combinations(companions, s or 6)
        expected = np.mean([np.cov(np.transpose(subset)) for subset in subsets], axis=0)
        np.testing.assert_allclose(np.cov(steps.T), expected, rtol=0.05)
