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
from ensemblemcmc.gw.setup import digest
from ensemblemcmc.results.result import Result
from ensemblemcmc.storage.records import RecordFile

_SAVE_INTERVAL = 5.0  # seconds


class Production:
    """The checkpoint is named by all that decides the draws, so only the same run resumes it.

    Resuming gives the draws of an unbroken run, bit for bit. A run that converges removes it.
    """

    def __init__(self, sampler: Sampler, directory: Path | None) -> None:
        self._sampler, self._settings, self._clock = sampler, sampler.settings, sampler.clock
        self._records = None
        if directory:
            name = digest(sampler.setup.posterior, self._settings.without_limits())
            self._path = directory / f"checkpoint-{name}.h5"
            self._records = RecordFile(self._path, "gw checkpoint")
        # Both are replaced whole, so that an interrupt finds them in step.
        self._progress: tuple[Tuned | None, list[dict[str, np.ndarray]]] = None, []
        self._saved_blocks, self._saved_at = 0, self._clock.elapsed

    def complete(self) -> Result:
        with self._records.file.claim() if self._records else nullcontext():
            self._resume()
            try:
                result = self._converge()
            except OutOfTime:
                minutes = self._settings.max_minutes
                result = self._stopped(f"The run used up max_minutes = {minutes:g}.")
            except KeyboardInterrupt:
                self._save()
                raise
            if not result.converged:
                self._save()
            elif self._records:
                self._path.unlink(missing_ok=True)
        return result

    def _converge(self) -> Result:
        if not self._progress[0]:
            self._clock.enforce()
            self._progress = self._sampler.warm_up(), []
        while (count := len(self._progress[1])) < self._settings.most_blocks:
            if _is_review_due(count) and (result := self._review()).converged:
                return result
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
        if self._clock.elapsed > self._saved_at + _SAVE_INTERVAL:
            self._save()

    def _review(self) -> Result:
        """The draws so far, judged by the gate and by the run's own further conditions."""
        (tuned, blocks), settings = self._progress, self._settings
        empty = np.empty((0, settings.n_chains, len(NAMES)))
        with self._clock.stage("gate"):
            result = Result(
                np.concatenate([empty, *(block["parameters"] for block in blocks)]),
                np.concatenate([empty[..., 0], *(block["log_likelihoods"] for block in blocks)]),
                coupled=self._sampler.coupled,
                evaluations=tuned.evaluations if tuned else 0,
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
        resume = " Run it again with a higher limit to resume." if self._records else ""
        return result if result.converged else objected(result, limit + resume)

    def _metadata(self) -> dict[str, Any]:
        tuned, blocks = self._progress
        metadata: dict[str, Any] = {"blocks": len(blocks)}
        if blocks:
            rates = np.mean([block["acceptances"] for block in blocks], axis=0).tolist()
            metadata["local_acceptance"], metadata["global_acceptance"] = rates
        if tuned and "step_size" in tuned.tuning:
            metadata["step_size"] = tuned.tuning["step_size"]
        return metadata

    def _save(self) -> None:
        tuned, blocks = self._progress
        if self._records and tuned and len(blocks) > self._saved_blocks:
            # Should this be interrupted, the next save starts the file afresh.
            first, self._saved_blocks = self._saved_blocks, 0
            rows = {name: np.array([block[name] for block in blocks[first:]]) for name in blocks[0]}
            (self._records.append if first else self._records.save)(tuned._asdict(), rows)
            self._saved_blocks, self._saved_at = len(blocks), self._clock.elapsed

    def _resume(self) -> None:
        if self._records and self._records.file.exists():
            record, rows = self._records.load_with_rows()
            blocks = [
                dict(zip(rows, each, strict=True)) for each in zip(*rows.values(), strict=True)
            ]
            self._progress, self._saved_blocks = (Tuned(**record), blocks), len(blocks)
            self._clock.say(f"resumed after block {len(blocks)} from {self._path}")


def objected(result: Result, *objections: str) -> Result:
    return result.replace(objections=[*objections, *result.objections]) if objections else result


def least_ess(result: Result) -> np.ndarray:
    """The smaller of each parameter's bulk and tail effective sample sizes."""
    return np.minimum(result.verdict.ess_bulk, result.verdict.ess_tail)


def _is_review_due(blocks: int) -> bool:
    """After each early block, and then four times a doubling, so that the cost stays linear."""
    return blocks > 0 and blocks % 2 ** max(blocks.bit_length() - 3, 0) == 0
