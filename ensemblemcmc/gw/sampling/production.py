"""Blocks of draws until the gate is passed or a limit is met, with a checkpoint meanwhile."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from ensemblemcmc.diagnostics.wording import counted
from ensemblemcmc.gw.parameters import NAMES
from ensemblemcmc.gw.posterior import locate
from ensemblemcmc.gw.sampling.base import Sampler, Tuned
from ensemblemcmc.gw.sampling.clock import OutOfTime
from ensemblemcmc.gw.sampling.settings import THIN
from ensemblemcmc.gw.setup import digest
from ensemblemcmc.results.result import Result
from ensemblemcmc.storage.checkpoints import CheckpointFile

_ONLY_STAGE = 0
_REPORTED = "step_size", "warmup_evaluations"  # of the tuning
_WORTH_KEEPING = 5.0  # seconds of work


class Production:
    """The checkpoint is named by all that decides the draws, so only the same run resumes it.

    Resuming gives the draws of an unbroken run, bit for bit.
    """

    def __init__(self, sampler: Sampler, directory: Path | None) -> None:
        self._sampler, self._settings, self._clock = sampler, sampler.settings, sampler.clock
        self._file = None
        if directory:
            name = digest(sampler.setup.posterior, self._settings.without_limits())
            self._file = CheckpointFile(directory / f"checkpoint-{name}.h5", "gw checkpoint", 1)
        # Both are replaced whole, so that an interrupt finds them in step.
        self._progress: tuple[Tuned | None, list[dict[str, np.ndarray]]] = None, []
        self.was_interrupted = False

    def complete(self) -> Result:
        with self._file.claim() if self._file else nullcontext():
            self._resume()
            try:
                result = self._converge()
            except OutOfTime:
                minutes = self._settings.max_minutes
                result = self._stopped(f"The run used up max_minutes = {minutes:g}.")
            except KeyboardInterrupt:
                self._save()
                self.was_interrupted = True
                return objected(self._review(), "The run was interrupted.")
            except Exception:
                self._save()
                raise
            if not result.converged:
                self._save()
        return result

    def discard_checkpoint(self) -> None:
        if self._file:
            Path(self._file.path).unlink(missing_ok=True)

    def _converge(self) -> Result:
        if not self._progress[0]:
            self._clock.enforce()
            tuned = self._sampler.warm_up()
            tuned.tuning["warmup_evaluations"] = tuned.evaluations
            self._progress = tuned, []
        while (count := len(self._progress[1])) < self._settings.most_blocks:
            if _is_review_due(count) and (result := self._review()).converged:
                return result
            if self._file and self._file.is_due and self._clock.elapsed > _WORTH_KEEPING:
                self._save()
            self._add_block()
        return self._stopped(f"The run reached its limit of {counted(count, 'production block')}.")

    def _add_block(self) -> None:
        tuned, blocks = self._progress
        assert tuned is not None
        with self._clock.stage("production"):
            block = self._sampler.block(tuned.tuning, tuned.positions, len(blocks))
            parameters, log_priors = locate(self._sampler.setup.posterior.chart, block.positions)
        rows = {
            "parameters": parameters,
            "log_likelihoods": block.logdensities - log_priors,
            "acceptances": np.array([block.local_acceptance, block.global_acceptance]),
        }
        tuned = Tuned(block.positions[-1], tuned.tuning, tuned.evaluations + block.evaluations)
        self._progress = tuned, [*blocks, rows]

    def _review(self) -> Result:
        """The draws so far, judged by the gate and by the run's own further conditions."""
        (tuned, blocks), settings = self._progress, self._settings
        empty = np.empty((0, settings.n_chains, len(NAMES)))
        with self._clock.stage("gate"):
            result = Result(
                np.concatenate([empty, *(block["parameters"] for block in blocks)]),
                np.concatenate([empty[..., 0], *(block["log_likelihoods"] for block in blocks)]),
                coupled=self._sampler.coupled,
                evaluations=tuned.evaluations + self._sampler.checking_calls if tuned else 0,
                names=NAMES,
                required_ess=settings.ess_target,
                notes=self._sampler.notes,
                metadata=self._metadata(),
            )
            rhat = result.verdict.rhat.max()
        if blocks:
            self._clock.say(
                f"block {len(blocks)}: R-hat {rhat:.4f}, ESS {least_ess(result).min():,.0f}, "
                f"acceptance {result.metadata['local_acceptance']:.2f} local "
                f"and {result.metadata['global_acceptance']:.2f} global"
            )
        if result.converged and rhat >= settings.rhat_target:
            return objected(result, f"R-hat is not below rhat_target = {settings.rhat_target}.")
        return result

    def _stopped(self, limit: str) -> Result:
        """Meeting a limit is an objection only if the draws fail as they stand."""
        result = self._review()
        resume = " Run it again with a higher limit to resume." if self._file else ""
        return result if result.converged else objected(result, limit + resume)

    def _metadata(self) -> dict[str, Any]:
        tuned, blocks = self._progress
        metadata: dict[str, Any] = {
            "sampler": self._settings.kernel,
            "thin": THIN,
            "blocks": len(blocks),
        }
        if blocks:
            rates = np.mean([block["acceptances"] for block in blocks], axis=0).tolist()
            metadata["local_acceptance"], metadata["global_acceptance"] = rates
        tuning = tuned.tuning if tuned else {}
        return metadata | {name: tuning[name] for name in _REPORTED if name in tuning}

    def _save(self) -> None:
        tuned, blocks = self._progress

        def rows_from(first: int) -> dict[str, np.ndarray]:
            names = blocks[0] if first < len(blocks) else ()
            return {name: np.array([block[name] for block in blocks[first:]]) for name in names}

        if self._file and tuned:
            self._file.save(tuned._asdict(), _ONLY_STAGE, rows_from)

    def _resume(self) -> None:
        if self._file and self._file.exists():
            record, rows = self._file.load(lambda _: _ONLY_STAGE)
            blocks = [
                dict(zip(rows, each, strict=True)) for each in zip(*rows.values(), strict=True)
            ]
            self._progress = Tuned(**record), blocks
            self._clock.say(f"resumed after block {len(blocks)} from {self._file.path}")


def objected(result: Result, *objections: str) -> Result:
    return result.replace(objections=[*objections, *result.objections]) if objections else result


def least_ess(result: Result) -> np.ndarray:
    """The smaller of each parameter's bulk and tail effective sample sizes."""
    return np.minimum(result.verdict.ess_bulk, result.verdict.ess_tail)


def _is_review_due(blocks: int) -> bool:
    """After each early block, and then four times a doubling, so that the cost stays linear."""
    return blocks > 0 and blocks % 2 ** max(blocks.bit_length() - 3, 0) == 0
