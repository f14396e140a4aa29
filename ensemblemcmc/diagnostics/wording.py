"""Lists in the sentences that diagnostics write."""

from collections.abc import Iterable, Sequence


def listing(items: Iterable[object], limit: int) -> str:
    """For example "a", "a and b", or "a, b and 7 more" with a limit of 2."""
    words = [str(item) for item in items]
    if len(words) > limit + 1:
        words[limit:] = [f"{len(words) - limit} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def counted(count: int, noun: str) -> str:
    """For example "1 chain" or "2,000 draws"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def name_members(indices: Sequence[int], noun: str = "walker") -> str:
    """For example "Walker 3" or "Chains 0 and 2"."""
    return f"{noun.capitalize()}{'s' if len(indices) > 1 else ''} {listing(indices, limit=12)}"
