"""Field types for plans. Each refusal says what is allowed."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any, NoReturn, TypeVar

from pydantic import AfterValidator, BeforeValidator, StrictBool, StrictStr

K = TypeVar("K")
V = TypeVar("V")

LARGEST_LIMIT = 1e30


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _spell(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) <= 1e9 else f"{value:g}"


@dataclass(frozen=True)
class Span:
    """The numbers that a key takes. With `strict`, the ends are left out."""

    low: float
    high: float
    strict: bool = False
    whole: bool = False

    def check(self, value: Any) -> float:
        low, high = self.low, self.high
        if not (
            _is_number(value)
            and (low < value < high if self.strict else low <= value <= high)
            and (not self.whole or value == int(value))
        ):
            raise ValueError(self)
        return int(value) if self.whole else float(value)

    def in_units(self, scale: float = 1.0) -> str:
        if self.whole:
            return f"a whole number from {self.low:,} to {self.high:,}"
        ends = "above {} and below {}" if self.strict else "from {} to {}"
        return f"a number {ends.format(_spell(scale * self.low), _spell(scale * self.high))}"

    def __str__(self) -> str:
        return f"it must be {self.in_units()}"


def between(low: float, high: float, *, strict: bool = False) -> BeforeValidator:
    return BeforeValidator(Span(low, high, strict).check)


def whole(low: int, high: int) -> BeforeValidator:
    """A whole number from `low` to `high`, also when written like 1e6."""
    return BeforeValidator(Span(low, high, whole=True).check)


def at_most(characters: int) -> AfterValidator:
    def check(value: str) -> str:
        if len(value) > characters:
            raise ValueError(f"it may have at most {characters:,} characters")
        return value

    return AfterValidator(check)


def _check_interval(value: Any) -> tuple[float, float]:
    if not (
        isinstance(value, list | tuple)
        and len(value) == 2
        and all(_is_number(end) and abs(end) <= LARGEST_LIMIT for end in value)
    ):
        raise ValueError(f"it must be [lower, upper], two numbers within ±{LARGEST_LIMIT:g}")
    if value[0] >= value[1]:
        raise ValueError("the lower limit must come first, and be below the upper one")
    return float(value[0]), float(value[1])


class FrozenDict(dict[K, V]):
    """A dictionary that can't change, so that a plan can't either."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("A plan can't be changed in place. Use plan.with_changes().")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[type, tuple[dict[K, V]]]:
        return FrozenDict, (dict(self),)


MIN_EPSILON, MAX_EPSILON = 1e-6, 1e6
MIN_N, MAX_N = 50, 10**9

Named = Annotated[Mapping[str, V], AfterValidator(FrozenDict)]
Flag = StrictBool
LONGEST_TEXT = 300
Text = Annotated[StrictStr, at_most(LONGEST_TEXT)]
Finite = Annotated[float, between(-LARGEST_LIMIT, LARGEST_LIMIT)]
Share = Annotated[float, between(0, 1)]
Epsilon = Annotated[float, between(MIN_EPSILON, MAX_EPSILON)]
Delta = Annotated[float, between(0, 1, strict=True)]
Confidence = Annotated[float, between(0.5, 0.999)]
MosFraction = Annotated[float, between(0.0001, 1)]
SampleSize = Annotated[int, whole(MIN_N, MAX_N)]
Seed = Annotated[int, whole(0, 2**53 - 1)]
Interval = Annotated[tuple[float, float], BeforeValidator(_check_interval)]
