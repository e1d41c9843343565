"""Numbers that probably stand for "missing": shaped like a code, and set apart from the rest."""

import re

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.number]

# Nines, perhaps with another last digit (98, 9997, 999.99, 99900), or one digit repeated.
_NINES = re.compile(r"9[5-9]|9{2,}\d|9{3,}\d?0+|9{2,}\.9*[6-9]|9\.9{3,}")
_REPEATED = re.compile(r"[7-9]|66|77|88|([1-8])\1{2,}")
_MOST_CODES = 12
_NEIGHBOURS = 10  # the values nearest to a code, whose spread its gap is measured against
_LEAST_GAP = 0.075  # as a share of the code: 98 is apart from 90, and 99 is not from 93
_FEWEST_ONE_DIGIT = 3  # 7, 8 and 9 are codes on a short scale, and also the tail of a count
# A lone value is a code if the odds against so long a gap in the tail, and against such digits by
# chance, are together above e to this power.
_LONE_SURPRISE = 5.5


def _spelt(value: np.number) -> str:
    """The shortest digits that give the value back, for a 4-byte float too."""
    if isinstance(value, np.floating):
        return np.format_float_positional(value, trim="-")
    return str(value)


def _looks_like_code(value: np.number) -> bool:
    digits = _spelt(value).lstrip("-")
    return bool(_NINES.fullmatch(digits) or _REPEATED.fullmatch(digits))


def _is_small_negative(value: np.number) -> bool:
    return bool(-15 <= value < 0 and value == int(value))


def _is_apart(codes: Numbers, counts: Numbers, rest: Numbers, rest_counts: Numbers) -> bool:
    """For codes above the rest. Each is distinct values in rising order, with their counts."""
    code, digits = float(codes[0]), re.sub(r"\D", "", _spelt(codes[0]))
    near = rest[-_NEIGHBOURS - 1 :].astype(float)
    nearest = np.repeat(near, np.minimum(rest_counts[-len(near) :], _NEIGHBOURS + 1))
    nearest = nearest[-_NEIGHBOURS - 1 :]
    gap, spread = code - near[-1], nearest[-1] - nearest[0]
    step = (near[-1] - near[0]) / (len(near) - 1) if len(near) > 1 else 1.0
    if len(rest) < 2 and not digits.startswith("99"):
        return False
    if len(digits) == 1 and (counts.sum() < _FEWEST_ONE_DIGIT or step != 1 or spread):
        return False
    ends_alike = [_spelt(value)[-1] == digits[-1] for value in rest[-_NEIGHBOURS:]]
    if sum(ends_alike) > max(1, len(ends_alike) / 2):  # prices, such as 199, 499 and 999
        return False
    # Long codes side by side, such as 999998 and 999999, need only a gap far wider than theirs.
    if len(codes) > 1 and len(digits) > 3 and 100 * (codes[-1] - codes[-2]) <= gap:
        return True
    if gap < max(2 * step + spread, 3 * step, _LEAST_GAP * code):
        return False
    if counts.max() > 1 or (np.diff(codes) == 1).any():
        return True
    # In a Pareto tail, the logs of the largest values are spaced exponentially (Hill, 1975).
    # So a gap over g has the chance exp(−g / scale), and each repeat of a digit has the chance 0.1.
    spaced = np.append(nearest, code).astype(float)
    *logs, last = np.log1p(spaced) if spaced[0] >= 0 else spaced
    scale = max(sum(log - logs[0] for log in logs) / max(1, len(logs) - 1), 1e-9)
    repeats = len(digits) - len(digits.lstrip(digits[0])) - 1
    return bool((last - logs[-1]) / scale + repeats * np.log(10) > _LONE_SURPRISE)


def _count_above(values: Numbers, counts: Numbers) -> int:
    """How many of the largest values are codes."""
    found = 0
    for count in range(1, min(_MOST_CODES, len(values) - 1) + 1):
        if values[-count] <= 0 or not _looks_like_code(values[-count]):
            break
        if _is_apart(values[-count:], counts[-count:], values[:-count], counts[:-count]):
            found = count
    return found


def _count_negative(values: Numbers, counts: Numbers) -> int:
    """How many values are negative, if they are all codes in a column that is never negative."""
    count = int(np.searchsorted(values, 0))
    codes, rest = values[:count], values[count:]
    if not 0 < count <= _MOST_CODES or len(rest) < 2:
        return 0
    if not all(_is_small_negative(code) or _looks_like_code(code) for code in codes):
        return 0
    if -codes[0] == rest[-1] < 20:  # a scale such as -3 to 3
        return 0
    if count > 3 and counts[:count].mean() < 5:  # a thin tail that dips below zero
        return 0
    if np.array_equal(rest[:2], [0, 1]) and codes[-1] == -1:
        # These may only continue the values, unless they skip some or pile up.
        is_piled = rest[-1] >= 10 and counts[:count].max() > 2 * counts[count : count + 3].max()
        skips = codes[0] <= -7 and np.diff(codes).max() > 2
        return count if is_piled or skips else 0
    is_nines = _spelt(codes[0]).startswith("-9")
    return count if is_nines or counts[:count].sum() >= 2 * count else 0


def likely_codes(column: Numbers) -> tuple[str, ...]:
    """In rising order, with any infinities. NaN is ignored."""
    if not len(column):
        return ()
    ends = np.fmin.reduce(column), np.fmax.reduce(column)
    if not any(np.isinf(end) or _looks_like_code(end) or _is_small_negative(end) for end in ends):
        return ()  # most columns end here, unsorted
    values, counts = np.unique(column, return_counts=True)
    values = values.astype(np.int64) if values.dtype.kind == "u" else values
    found, finite = list(values[np.isinf(values)]), np.isfinite(values)
    values, counts = values[finite], counts[finite]
    end = len(values) - _count_above(values, counts)
    start = _count_negative(values[:end], counts[:end])
    start = start or _count_above(-values[:end][::-1], counts[:end][::-1])
    end = len(values) - _count_above(values[start:], counts[start:])
    return tuple(map(_spelt, sorted([*found, *values[:start], *values[end:]])))
