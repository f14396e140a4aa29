"""How many of 20 everyday log densities compile, how long that takes, and what it gains.

Run: python examples/benchmarks/compilation.py [NAME ...]
"""

import math
import statistics
import sys
import tempfile
import time
import warnings

import numba
import numpy as np
from scipy import integrate, linalg, special, stats

import ensemblemcmc as em
from ensemblemcmc.targets.autocompile import Refusal
from ensemblemcmc.targets.autocompile.plan import analyse

rng = np.random.default_rng(1)
t = np.sort(rng.uniform(0.1, 10, 50))
err = rng.uniform(0.1, 0.6, 50)
obs = 4.3 - 0.96 * t + err * rng.normal(size=50)
counts = rng.poisson(8, 50)
design = rng.normal(size=(200, 4))
outcome = rng.integers(0, 2, 200)
group = rng.integers(0, 8, 50)
C_KM_S = 299792.458


def line_prior(theta):
    m, b, log_f = theta
    if -5.0 < m < 0.5 and 0.0 < b < 10.0 and -10.0 < log_f < 1.0:
        return 0.0
    return -np.inf


def line_likelihood(theta, x, y, yerr):
    m, b, log_f = theta
    model = m * x + b
    sigma2 = yerr**2 + model**2 * np.exp(2 * log_f)
    return -0.5 * np.sum((y - model) ** 2 / sigma2 + np.log(sigma2))


def line_fit(theta, x, y, yerr):
    lp = line_prior(theta)
    if not np.isfinite(lp):
        return -np.inf
    return lp + line_likelihood(theta, x, y, yerr)


def gaussian(x, mu, cov):
    diff = x - mu
    return -0.5 * np.dot(diff, np.linalg.solve(cov, diff))


def rosenbrock(x):
    return -sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2) / 20


def logistic(beta, X, y):
    p = special.expit(X @ beta)
    return np.sum(y * np.log(p) + (1 - y) * np.log(1 - p)) + stats.norm.logpdf(beta, 0, 5).sum()


def spectrum(theta, energy, counts):
    norm, index, background = theta
    if norm <= 0 or background < 0:
        return -np.inf
    rate = norm * energy ** (-index) + background
    return np.sum(counts * np.log(rate) - rate - special.gammaln(counts + 1))


def outliers(p):
    m, b, q, mean, ln_v = p
    bounds = [(-5, 5), (0, 10), (0, 1), (-10, 10), (-7, 7)]
    if not all(lo < v < hi for v, (lo, hi) in zip(p, bounds)):  # noqa: B905
        return -np.inf
    good = -0.5 * (((m * t + b - obs) / err) ** 2 + 2 * np.log(err))
    var = np.exp(ln_v) + err**2
    bad = -0.5 * ((mean - obs) ** 2 / var + np.log(var))
    return np.sum(np.logaddexp(good + np.log(q), bad + np.log(1 - q)))


def hierarchical(theta):
    mu, tau, effects = theta[0], np.exp(theta[1]), theta[2:]
    lp = stats.halfcauchy.logpdf(tau, scale=5) + theta[1]
    lp += stats.norm(mu, tau).logpdf(effects).sum()
    return lp + stats.norm.logpdf(obs, loc=effects[group], scale=err).sum()


def mixture(theta, data):
    means, sigmas = theta[:3], np.exp(theta[3:])
    z = (data[:, None] - means) / sigmas
    return special.logsumexp(-0.5 * z**2 - np.log(3 * sigmas), axis=1).sum()


def kepler(mean_anomaly, e):
    E = mean_anomaly.copy()
    for _ in range(30):
        step = (E - e * np.sin(E) - mean_anomaly) / (1 - e * np.cos(E))
        E -= step
        if np.max(np.abs(step)) < 1e-10:
            break
    return E


def radial_velocity(theta, t, rv, rv_err):
    period, k, e, omega = theta
    if not 0 <= e < 1:
        return -np.inf
    E = kepler(2 * np.pi * t / period, e)
    f = 2 * np.arctan2(np.sqrt(1 + e) * np.sin(E / 2), np.sqrt(1 - e) * np.cos(E / 2))
    return -0.5 * np.sum(((rv - k * (np.cos(f + omega) + e * np.cos(omega))) / rv_err) ** 2)


def transit(theta, data):
    t0, duration, depth = theta
    flux = np.ones_like(data["time"])
    flux[np.abs(data["time"] - t0) < duration / 2] -= depth
    return -0.5 * np.sum((data["flux"] - flux) ** 2 / data["error"] ** 2)


def supernovae(theta, z, mu, sigma):
    h0, omega_m = theta
    if not (40 < h0 < 100 and 0 < omega_m < 1):
        return -np.inf
    grid = np.linspace(0, z.max(), 200)
    inverse_e = 1 / np.sqrt(omega_m * (1 + grid) ** 3 + 1 - omega_m)
    distance = np.interp(z, grid, np.cumsum(inverse_e) * (grid[1] - grid[0]))
    return -0.5 * np.sum(((mu - 5 * np.log10((1 + z) * C_KM_S / h0 * distance) - 25) / sigma) ** 2)


def supernovae_quad(theta, z, mu, sigma):
    h0, om = theta
    if not (40 < h0 < 100 and 0 < om < 1):
        return -np.inf
    d = [integrate.quad(lambda u: (om * (1 + u) ** 3 + 1 - om) ** -0.5, 0, zi)[0] for zi in z]
    return -0.5 * np.sum(((mu - 5 * np.log10((1 + z) * C_KM_S / h0 * np.array(d))) / sigma) ** 2)


def epidemic(theta, cases):
    beta, gamma = theta
    if min(beta, gamma) < 0 or max(beta, gamma) > 1:
        return -math.inf
    s, i, total = 990.0, 10.0, 0
    for day in range(len(cases)):
        new = beta * s * i / 1000
        s, i = s - new, i + new - gamma * i
        total += cases[day] * math.log(max(new, 1e-9)) - new
    return total


def predator_prey(theta, times, prey):
    def rates(state, _):
        return [state[0] * (theta[0] - state[1]), state[1] * (state[0] - theta[1])]

    return -0.5 * np.sum((integrate.odeint(rates, [1.0, 0.5], times)[:, 0] - prey) ** 2)


def gaussian_process(theta, x, y, yerr):
    if np.any(np.abs(theta) > 6):
        return -np.inf
    amplitude, length = np.exp(theta)
    K = amplitude * np.exp(-0.5 * (x[:, None] - x[None, :]) ** 2 / length**2) + np.diag(yerr**2)
    _, logdet = np.linalg.slogdet(K)
    return -0.5 * (y @ np.linalg.solve(K, y) + logdet)


def gaussian_process_scipy(theta, x, y, yerr):
    if not (-6 < theta[0] < 6 and 0 < theta[1] < 100):
        return -np.inf
    K = np.exp(theta[0] - np.abs(np.subtract.outer(x, x)) / theta[1]) + np.diag(yerr**2)
    factor = linalg.cho_factor(K)
    return -0.5 * y @ linalg.cho_solve(factor, y) - np.sum(np.log(np.diag(factor[0])))


def garch(theta, returns):
    omega, alpha, beta = theta
    if np.any(theta <= 0) or alpha + beta >= 1:
        return -np.inf
    variance = np.empty(len(returns))
    variance[0] = returns.var()
    for i in range(1, len(returns)):
        variance[i] = omega + alpha * returns[i - 1] ** 2 + beta * variance[i - 1]
    return -0.5 * np.sum(np.log(variance) + returns**2 / variance)


class SpectralLine:
    def __init__(self, wavelength, flux, noise):
        self.wavelength, self.flux, self.noise = wavelength, flux, noise

    def model(self, amplitude, centre, width, continuum):
        return continuum + amplitude * np.exp(-0.5 * ((self.wavelength - centre) / width) ** 2)

    def __call__(self, theta):
        if (np.abs(theta) > 100).any():
            return -np.inf
        return -0.5 * np.sum(((self.flux - self.model(*theta)) / self.noise) ** 2)


def robust_polynomial(theta, x, y):
    residuals = y - np.polyval(theta[:-1], x)
    return stats.t.logpdf(residuals, df=4, scale=np.exp(theta[-1])).sum()


def with_blobs(theta, x, y, yerr):
    lp = line_prior(theta)
    if not np.isfinite(lp):
        return -np.inf, -np.inf
    return lp + line_likelihood(theta, x, y, yerr), lp


CASES = {
    "line_fit": (line_fit, [-1, 4.3, -0.6], (t, obs, err)),
    "gaussian": (gaussian, [0.1] * 5, (np.zeros(5), np.eye(5) + 0.3)),
    "rosenbrock": (rosenbrock, [0.9] * 10, ()),
    "logistic": (logistic, [0.1] * 4, (design, outcome)),
    "spectrum": (spectrum, [5, 0.5, 3], (t, counts)),
    "outliers": (outliers, [-1, 4, 0.7, 0, 1], ()),
    "hierarchical": (hierarchical, [0.2] * 10, ()),
    "mixture": (mixture, [-2, 0, 2, 0, 0, 0], (obs,)),
    "radial_velocity": (radial_velocity, [3.1, 2, 0.3, 1], (t, obs, err)),
    "transit": (transit, [5, 2, 0.1], ({"time": t, "flux": obs, "error": err},)),
    "supernovae": (supernovae, [70, 0.3], (t / 10, obs + 40, err)),
    "supernovae_quad": (supernovae_quad, [70, 0.3], (t / 10, obs + 15, err)),
    "epidemic": (epidemic, [0.3, 0.1], (counts,)),
    "predator_prey": (predator_prey, [1, 1], (t, obs)),
    "gaussian_process": (gaussian_process, [1, 0.5], (t, obs, err)),
    "gaussian_process_scipy": (gaussian_process_scipy, [1, 2], (t, obs, err)),
    "garch": (garch, [0.1, 0.2, 0.6], (rng.normal(size=300),)),
    "spectral_line": (SpectralLine(t, obs, err), [2, 5, 1, 0], ()),
    "robust_polynomial": (robust_polynomial, [0, -1, 4, 0], (t, obs)),
    "with_blobs": (with_blobs, [-1, 4.3, -0.6], (t, obs, err)),
}


WALKERS = 32


def microseconds_per_update(state, seconds=0.03):
    def timed(sweeps):
        start = time.perf_counter()
        state.step(sweeps)
        return (time.perf_counter() - start) / sweeps

    sweeps = math.ceil(seconds / timed(3))
    return statistics.median(timed(sweeps) for _ in range(5)) / WALKERS * 1e6


def measure(function, position, args):
    """Whether `compile="auto"` compiles the function in a long run, and the rest of its row."""
    start = position + 1e-3 * np.random.default_rng(2).normal(size=(WALKERS, len(position)))
    plan = analyse(function, args, start[0])
    if isinstance(plan, Refusal):
        return False, f"| | | | {plan.reason} |"
    python = microseconds_per_update(em.initialize(1, function, start, args, compile=False))
    began = time.perf_counter()
    state = em.initialize(1, function, start, args, compile=True)
    seconds = time.perf_counter() - began
    state.step(1000)  # past the first comparisons with Python, which are frequent
    compiled = microseconds_per_update(state)
    assert state.compilation == "compiled", state.compilation
    repaid = f"{seconds / (python - compiled) * 1e6:,.0f}" if python > compiled else "never"
    chosen = f"{plan.break_even:,}" if plan.break_even < math.inf else "never"
    figures = f"{python:.1f} | {compiled:.2f} | {python / compiled:.1f} | {seconds:.2f}"
    return plan.break_even < math.inf, f"{figures} | {chosen} | {repaid}"


def main():
    print("| Function | Python µs | Compiled µs | Ratio | Compile s | Compiled from | Repaid at |")
    print("|---|---|---|---|---|---|---|")
    names, total = sys.argv[1:] or CASES, 0
    for name in names:
        compiles, row = measure(*CASES[name])
        total += compiles
        print(f"| {name} | {row} |", flush=True)
    print(f"\n{total} of {len(names)} are compiled in a long run.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # some proposals overflow
    measure(lambda x: -np.sum(x**2), [0.0, 0.0], ())  # loads the engine
    with tempfile.TemporaryDirectory() as numba.config.CACHE_DIR:  # no density is in this cache
        main()
