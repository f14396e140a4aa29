"""Moves as plain values, for files. Only the moves listed here are rebuilt from a file."""

from dataclasses import fields
from typing import Any

from ensemblemcmc.ensemble.moves.base import BaseMove
from ensemblemcmc.ensemble.moves.crank_nicolson import CrankNicolsonMove
from ensemblemcmc.ensemble.moves.de import DEMove
from ensemblemcmc.ensemble.moves.gaussian import GaussianReplacementMove
from ensemblemcmc.ensemble.moves.kde import KDEMove
from ensemblemcmc.ensemble.moves.mixture import MoveMixture
from ensemblemcmc.ensemble.moves.random_walk import RandomWalkMove
from ensemblemcmc.ensemble.moves.slice import SliceMove
from ensemblemcmc.ensemble.moves.snooker import DESnookerMove
from ensemblemcmc.ensemble.moves.stretch import StretchMove
from ensemblemcmc.ensemble.moves.student import StudentTMove
from ensemblemcmc.ensemble.moves.student_mixture import StudentMixtureMove
from ensemblemcmc.ensemble.moves.walk import WalkMove

_BUILT_IN: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        StretchMove,
        DEMove,
        DESnookerMove,
        GaussianReplacementMove,
        WalkMove,
        KDEMove,
        RandomWalkMove,
        SliceMove,
        StudentTMove,
        StudentMixtureMove,
        CrankNicolsonMove,
    )
}


def describe(mixture: MoveMixture, *others: type) -> dict[str, Any]:
    """`others` are further dataclasses of plain values, which `rebuild` must be given too."""
    kinds = _kinds(others)
    moves = [
        {"name": type(move).__name__, "settings": _settings(move, kinds)} for move in mixture.moves
    ]
    return {"moves": moves, "weights": mixture.weights, "schedule": mixture.schedule}


def rebuild(description: dict[str, Any], *others: type) -> MoveMixture:
    kinds, moves = _kinds(others), []
    for move in description["moves"]:
        if move["settings"] is None or move["name"] not in kinds:
            raise ValueError(
                f"this state uses {move['name']}, which is not built in, and files hold no code. "
                "Pass the same move or mixture again, as move=..."
            )
        moves.append(kinds[move["name"]](**move["settings"]))
    return MoveMixture(moves, description["weights"], description["schedule"])


def _kinds(others: tuple[type, ...]) -> dict[str, Any]:
    return _BUILT_IN | {kind.__name__: kind for kind in others}


def _settings(move: BaseMove, kinds: dict[str, Any]) -> dict[str, Any] | None:
    kind = type(move)
    if kinds.get(kind.__name__) is not kind:
        return None
    return {field.name: getattr(move, field.name) for field in fields(kinds[kind.__name__])}
