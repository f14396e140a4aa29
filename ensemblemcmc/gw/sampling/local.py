"""A local kernel on the Laplace metric, whose steps alternate with proposals from a flow."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ensemblemcmc import flows, gradient
from ensemblemcmc.gw.posterior import log_densities, log_density, log_density_and_gradient
from ensemblemcmc.gw.sampling.base import PRODUCTION, TRAINING, WARMUP, Block, Sampler, Tuned
from ensemblemcmc.gw.sampling.settings import THIN

_LADDER = 0, 3, 15, 63, 255  # ranks by density of the pilot draws from which the MAP is sought
_LESSON = 200  # flow proposals of the equilibration between two looks at the clock
_FIT_STEPS = 40  # in each of a lesson's ten rounds
_TRAINING_DRAWS = 20  # for each chain, from the local kernel
_GRADIENT = gradient.ValueAndGradient(log_density_and_gradient)


class LocalSampler(Sampler):
    coupled = False

    def warm_up(self) -> Tuned:
        settings, clock = self.settings, self.clock
        with clock.stage("map_laplace"):
            mode, covariance, evaluations = self._laplace()
        with clock.stage("warmup"):
            chains = self._chains(covariance, self.starts(), WARMUP)
            kernel = self._tune(chains)
            draws = chains.sample(kernel, _TRAINING_DRAWS, progress=self._pause)
        with clock.stage("equilibration"):
            scale = np.linalg.cholesky(covariance)
            flow = flows.spline_flow(len(mode), settings.flow_layers, location=mode, scale=scale)
            trainer = flows.Trainer(flows.FlowProposal(flow), rng=self.stream(TRAINING))
            trainer.add(draws.positions, draws.logdensities)
            trainer.train(_FIT_STEPS)
            for steps in self._runs(settings.equilibration_steps, _LESSON):
                chains.learn(trainer, steps, fit_steps=_FIT_STEPS)
            kernel = self._tune(chains)  # again, where the flow has taken the chains
        step_size = float(np.median(kernel.step_sizes(chains.count)))
        clock.say(f"warmed up: step size {step_size:.3g}")
        tuning = {
            "covariance": covariance,
            "step_size": step_size,
            "flow": trainer.proposal.flow.to_record(),
        }
        return Tuned(chains.positions, tuning, evaluations + chains.evaluations)

    def block(self, tuning: dict[str, Any], positions: np.ndarray, number: int) -> Block:
        """Only the draws that follow flow proposals are kept."""
        settings = self.settings
        chains = self._chains(tuning["covariance"], positions, PRODUCTION, number)
        kernel = replace(self._kernel(), step_size=tuning["step_size"])
        proposal = flows.FlowProposal(flows.Flow.from_record(tuning["flow"]))
        local, parts = [], []
        for steps in self._runs(THIN * settings.block_draws, settings.flow_steps):
            local.append(_acceptance(chains.sample(kernel, settings.local_steps, 1, self._pause)))
            parts.append(chains.jump(proposal, steps))
        draws, kept = gradient.Draws.concatenate(parts), slice(THIN - 1, None, THIN)
        acceptances = float(np.mean(local)), _acceptance(draws)
        return Block(
            draws.positions[kept], draws.logdensities[kept], *acceptances, chains.evaluations
        )

    @property
    def notes(self) -> tuple[str, ...]:
        return self._kernel().notes

    def _kernel(self) -> gradient.Kernel:
        settings = self.settings
        kernel = {
            "hmc": gradient.HMC(steps=settings.n_leapfrog, target_acceptance=0.75),
            "mala": gradient.MALA(),
            "mmala": gradient.MMALA(),
            "random-walk": gradient.RandomWalk(),
            "uld": gradient.UnderdampedLangevin(friction=settings.friction),
        }[settings.kernel]
        acceptance = settings.target_acceptance or kernel.target_acceptance
        return replace(kernel, step_size=settings.step_size, target_acceptance=acceptance)

    def _laplace(self) -> tuple[np.ndarray, np.ndarray, int]:
        """The highest mode that a ladder of starts reaches, its covariance, and the evaluations."""
        posterior, pilot = self.setup.posterior, self.setup.pilot
        ranking = np.argsort(-log_densities(pilot.latent, posterior))
        starts = pilot.latent[ranking.take(_LADDER, mode="clip")]
        try:
            found = gradient.laplace(log_density, starts, (posterior,), gradient=_GRADIENT)
        except gradient.LaplaceError:  # as at the step between two fringes
            self.clock.say("no smooth mode was found, so the metric is the chart's own")
            return np.zeros(posterior.chart.dim), np.eye(posterior.chart.dim), 0
        return found.mode, found.covariance, found.evaluations

    def _chains(
        self, covariance: np.ndarray, starts: np.ndarray, *address: int
    ) -> flows.FlowChains:
        chains = flows.FlowChains(
            log_density,
            starts,
            (self.setup.posterior,),
            gradient=_GRADIENT,
            rng=self.stream(*address),
            executor=self.executor,
        )
        if self.settings.kernel in ("hmc", "mmala"):
            chains.preconditioner = gradient.Dense.from_covariance(covariance)
        else:
            chains.preconditioner = gradient.Diagonal(np.sqrt(covariance.diagonal()))
        return chains

    def _tune(self, chains: gradient.Chains) -> gradient.Kernel:
        steps, adaptation = self.settings.warmup_steps, gradient.StepSizeOnly()
        return gradient.warm_up(chains, self._kernel(), steps, adaptation, self._pause)

    def _runs(self, steps: int, longest: int) -> Iterator[int]:
        """Unlike the clock's pieces, these do not depend on timing, since they decide the draws."""
        for done in range(0, steps, longest):
            self.clock.enforce()
            yield min(longest, steps - done)

    def _pause(self, steps: int) -> None:
        self.clock.enforce()


def _acceptance(draws: gradient.Draws) -> float:
    return float(draws.statistics["acceptance_rate"].mean())
