import pytest

from ensemblemcmc.checks import finite_number


@pytest.mark.parametrize(
    ("limit", "allowed"),
    [("above", {2}), ("at_least", {1, 2}), ("below", {0}), ("at_most", {0, 1})],
)
@pytest.mark.parametrize("value", [0, 1, 2])
def test_limits(limit, allowed, value):
    if value in allowed:
        finite_number("x", value, **{limit: 1})
    else:
        with pytest.raises(ValueError, match=f"x must be {limit.replace('_', ' ')} 1, got {value}"):
            finite_number("x", value, **{limit: 1})


def test_a_refusal_gives_the_whole_range():
    with pytest.raises(ValueError, match=r"^step must be above 0 and at most 1, got 2$"):
        finite_number("step", 2, above=0, at_most=1)
