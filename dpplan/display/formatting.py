"""Numbers as people read them, the same on pages, in reports and in the terminal."""

import math
import re
from collections.abc import Sequence

MISSING = "–"


def number(value: float, digits: int = 3) -> str:
    """`digits` significant figures, with thousands separators and no needless exponent."""
    if not math.isfinite(value):
        return MISSING
    rounded = float(f"{value:.{digits}g}") + 0.0  # which turns -0.0 into 0.0
    if 1000 <= abs(rounded) < 1e15:
        return f"{rounded:,.0f}"
    return f"{rounded:.{max(digits, 4)}g}"


def plus_or_minus(estimate: float | None, margin: float) -> str:
    """As in "0.0857 ± 0.0031": the margin to two figures, and the estimate to the same place."""
    if not 0 < margin < math.inf:
        return MISSING
    decimals = 1 - math.floor(math.log10(float(f"{margin:.2g}")))

    def spell(value: float) -> str:
        if not -12 < decimals < 9:
            return number(value, 4 if value == estimate else 2)
        return f"{round(value, decimals):z,.{max(decimals, 0)}f}"

    return f"± {spell(margin)}" if estimate is None else f"{spell(estimate)} ± {spell(margin)}"


def exact_percent(share: float) -> str:
    """A setting as it was given, such as 97.5%."""
    return f"{100 * share:.6g}%"


def ratio(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 100 else number(value)


def percent(share: float, decimals: int = 0) -> str:
    """A share as a percentage. Only none and all are shown as 0% and 100%."""
    if not math.isfinite(share):
        return MISSING
    unit = 10.0**-decimals
    if 0 < 100 * share <= unit / 2:
        return f"<{unit:g}%"
    if 100 - unit / 2 <= 100 * share < 100:
        return f">{100 - unit:g}%"
    return f"{100 * share:,.{decimals}f}%"


def listing(names: Sequence[str], most: int = 4) -> str:
    """Names as "a, b and c", cut short after `most`."""
    shown = [*names[: most - 1], f"{len(names) - most + 1} more"] if len(names) > most else names
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def one_line(commands: str) -> str:
    """For a sentence. A line that ends in an operator, or in Stata's ///, runs on."""
    joined = re.sub(r"(?:\s///|(?<=[-+:,(~|&]))\s*\n\s*", " ", commands.strip())
    return re.sub(r"\s*\n\s*", "; ", joined)


def round_step(most: float) -> float:
    """The largest of 1, 2 or 5 times a power of ten that is at most `most`."""
    power = math.floor(math.log10(most))
    steps = [float(f"{digit}e{power + shift}") for shift in (-1, 0) for digit in (1, 2, 5)]
    return max(step for step in steps if step <= most)


def tidy(value: float) -> float:
    """Drops the rounding error of a product such as 3 × 0.1."""
    return float(f"{value:.14g}")


def round_outwards(lower: float, upper: float, step: float) -> tuple[float, float]:
    return tidy(math.floor(tidy(lower / step)) * step), tidy(math.ceil(tidy(upper / step)) * step)


def exact(value: float) -> str:
    """An input as it was given: a budget to request is never rounded."""
    return f"{value:,.12g}"


def exact_span(ends: tuple[float, float]) -> str:
    """Limits with every digit and no separators, so that they can be copied into a request."""
    return " to ".join(repr(float(end)).removesuffix(".0") for end in ends)


def three_figures(value: float) -> float:
    return float(f"{value:.3g}")


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
