import cloudpickle
import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

from ensemblemcmc.targets.gradients.factory import as_differentiable

jax = pytest.importorskip("jax")
jnp = jax.numpy
DIM = 19  # two whole vectors and a part
RNG = np.random.default_rng(0)
MATRIX, PICKS = RNG.normal(size=(DIM, DIM)) / 4, RNG.integers(DIM, size=DIM)

# Each maps vectors to a vector, given the modules for arrays and special functions.
UNARY = {
    "sin": lambda xp, sp, a: xp.sin(a),
    "exp": lambda xp, sp, a: xp.exp(-a * a),
    "log": lambda xp, sp, a: xp.log(1 + a**2),
    "expit": lambda xp, sp, a: sp.expit(a),
    "gammaln": lambda xp, sp, a: sp.gammaln(1 + xp.abs(a)),
    "gather": lambda xp, sp, a: a[PICKS],
    "shift": lambda xp, sp, a: xp.concatenate([a[5:], -a[:5][::-1]]),
    "product": lambda xp, sp, a: MATRIX @ a,
    "centre": lambda xp, sp, a: a - xp.mean(a) * a[3],
    "cumsum": lambda xp, sp, a: xp.cumsum(a) / 4,
}
BINARY = {
    "add": lambda xp, sp, a, b: a + 2 * b,
    "multiply": lambda xp, sp, a, b: a * b,
    "divide": lambda xp, sp, a, b: a / (1 + b @ b),
    "logaddexp": lambda xp, sp, a, b: xp.logaddexp(a, b),
    "maximum": lambda xp, sp, a, b: xp.maximum(a, b + 0.1),
    "where": lambda xp, sp, a, b: xp.where(a > 0.1, b, a**2),
    "outer": lambda xp, sp, a, b: sp.logsumexp(a[:, None] * b[:3], axis=1),
    "rows": lambda xp, sp, a, b: xp.sum(xp.tanh(a[:4, None] - b), axis=0),
    "loop": lambda xp, sp, a, b: xp.stack([a[i] * b[PICKS[i]] - a[0] for i in range(DIM)]),
}
EXPRESSIONS = st.recursive(
    st.just(()),
    lambda inner: (
        st.tuples(st.sampled_from(sorted(UNARY)), inner)
        | st.tuples(st.sampled_from(sorted(BINARY)), inner, inner)
    ),
    max_leaves=8,
)


def evaluate(expression, x, *modules):
    if not expression:
        return x
    name, *operands = expression
    return (UNARY | BINARY)[name](*modules, *(evaluate(each, x, *modules) for each in operands))


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(EXPRESSIONS, st.integers(0, 1000))
def test_traced_gradients_match_jax(expression, seed):
    start, position, weights = np.random.default_rng(seed).normal(size=(3, DIM))

    def density(x, *modules):
        return weights @ evaluate(expression, x, *modules)

    with jax.enable_x64(True):
        both = jax.jit(jax.value_and_grad(lambda x: density(x, jnp, jax.scipy.special)))
        expected = np.append(*both(jnp.array(position)))
    target = as_differentiable(density, (np, scipy.special), "traced", start)
    np.testing.assert_allclose(np.append(*target(position)), expected, rtol=1e-9, atol=1e-11)


def test_a_jax_model_compiles_like_a_numpy_one():
    from jax.scipy import special, stats

    def density(x):
        a, b = jnp.split(x[1:], 2)
        eta = (MATRIX @ x.at[2].set(1.0))[PICKS] + jnp.cumsum(x[::-1], 0) * jax.nn.sigmoid(x[-1])
        table = jnp.einsum("ij,kj->ik", a.reshape(3, 3).T, jnp.stack([b[:3], b[3:6]]))
        total = stats.norm.logpdf(eta, x[0], jnp.exp(x[1])).sum() + stats.t.logpdf(a, 3).mean()
        total += special.logsumexp(table, axis=1) @ jnp.where(a[:3] > 0, b[:3], jnp.ones(3))
        return total - jnp.sum(
            jnp.logaddexp(0, eta) + jnp.pad(jnp.concatenate([a, b]), (0, 1)) ** 2
        )

    start, position = np.random.default_rng(2).normal(size=(2, DIM))
    traced, by_jax = (as_differentiable(density, (), way, start) for way in ("traced", "jax"))
    np.testing.assert_allclose(
        np.append(*traced(position)), np.append(*by_jax(position)), rtol=1e-10
    )


def smooth(x, scales):
    return -jnp.sum(jnp.cosh(x / scales))


def branching(x, scales):
    return smooth(x, scales) if x[0] < 100 else -jnp.inf


def looping(x, scales):
    return jax.lax.fori_loop(0, 2, lambda _, total: total + smooth(x, scales) / 2, 0.0)


@pytest.mark.parametrize(
    ("function", "method"),
    [(smooth, "traced"), (jax.jit(smooth), "traced"), (branching, "jax"), (looping, "jax")],
)
def test_jax_functions_are_differentiated_in_double_precision(function, method):
    scales, x = np.array([0.3, 1.1]), np.array([0.1, -0.7])
    target = as_differentiable(function, (scales,), None, x)
    assert target.method == method
    value, gradient = cloudpickle.loads(cloudpickle.dumps(target))(x)
    assert value == pytest.approx(-np.cosh(x / scales).sum(), rel=1e-14)
    np.testing.assert_allclose(gradient, -np.sinh(x / scales) / scales, rtol=1e-14)
    assert bool(target.notes) == (method == "jax")
    assert jnp.ones(1).dtype == np.float32  # the user's setting is left alone
