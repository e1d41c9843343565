"""What must stay possible for each sensitive cell, and what the reader knows about hidden ones.

The reader knows the threshold, so a count above it must stay possible. Unless zeros are hidden
too, the reader also knows that a hidden count is at least 1.
"""

from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from dpplan.stewardship.suppression.links.finding import Links
from dpplan.stewardship.suppression.plan import SuppressionPlan
from dpplan.stewardship.suppression.solving.problem import Problem, groups_of, room_of_totals
from dpplan.stewardship.suppression.structure import marks
from dpplan.stewardship.suppression.structure.layout import Layout, Origin, in_full
from dpplan.support.errors import InputError
from dpplan.support.types import Bools, Floats

MAX_SENSITIVE = 20_000
IF_CHANCE = (
    "If the figures agree only by chance, stop the search for links (find_links = false), and "
    'declare every real one in a column named "link".'
)
# A fraction under this share of its cell is taken for a percentage. So is 1, as 100%, of this cell.
_LEAST_SHARE, _LARGE_CELL = 0.05, 1_000
_LARGEST_SHARE = 10  # nothing from 1,000% up is taken for a percentage
_WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"


def _refuse_shares(layout: Layout, levels: Floats, in_workbook: bool) -> None:
    """A spreadsheet stores 15% as 0.15, so only its size can give a percentage away."""
    for row in np.flatnonzero((levels > 0) & (levels < _LARGEST_SHARE)).tolist():
        level, value, whole = levels[row], layout.values[row], layout.is_whole[row]
        if level > 1:
            doubtful = in_workbook and whole and level % 1 > 0
            cause, least = "is a fraction in a table of whole numbers", "a whole number"
        elif level == 1:
            doubtful, cause, least = value >= _LARGE_CELL, "is negligible beside it", "more than 1"
        elif whole:
            doubtful, cause, least = True, "is under 1 in a table of whole numbers", "1 or more"
        else:
            doubtful, cause = level < _LEAST_SHARE * value, "is negligible beside it"
            least = f"at least {min(_LEAST_SHARE * value, 1):.12g}"
        if doubtful:
            raise InputError(
                f"The cell {layout.names[row]} holds {in_full(value)}, and its protection of "
                f"{in_full(level)} {cause}, so it looks like the percentage {level * 100:.12g}%. "
                "Write a percentage as text, with its sign, or give it in the cell's own units: "
                f"that is {level * value:,.12g}. If it is in those units already, make it {least}."
            )


@dataclass(frozen=True, eq=False)
class Protection:
    """For each cell of the layout."""

    levels: Floats  # how far either way must stay possible
    to_threshold: Floats  # how far up the first count above the threshold is
    public: Bools

    @property
    def sensitive(self) -> Bools:
        return self.levels > 0


def read_protection(plan: SuppressionPlan, layout: Layout) -> Protection:
    values, columns, rows = layout.values, layout.sheet.rest, len(layout.sheet.values)
    levels, public = np.zeros(len(values)), layout.origins == Origin.ZERO
    if columns is not None and "protection" in columns:
        given = columns.numbers("protection", blank=0)
        is_share = columns.typed("protection").str.endswith("%").to_numpy()
        in_workbook = PurePath(plan.file or "").suffix.lower() in _WORKBOOKS
        _refuse_shares(layout, given * ~is_share, in_workbook)
        levels[:rows] = given * np.where(is_share, values[:rows], 1)
        columns.refuse_rows(
            (given > 0) & (levels[:rows] == 0),
            "protection",
            "a percentage of 0",
            "That protects nothing. Give it in the cell's own units.",
        )
    if columns is not None and "public" in columns:
        public[:rows] = columns.numbers("public", blank=0) > 0
    small = (values > 0) & (values <= plan.sensitive_up_to) & (layout.origins != Origin.UNPUBLISHED)
    if columns is not None:
        marks.refuse_unprotected(columns, ((levels > 0) | small)[:rows], plan.sensitive_up_to)
    if plan.protection < 1 and (small & layout.is_whole).any():
        raise InputError(
            f"The protection for counts up to {plan.sensitive_up_to:,} is "
            f"{in_full(plan.protection)}, which is under 1 in a table of whole numbers. It is in "
            "the cells' own units, not a share of them. Make it 1 or more."
        )
    if not levels.any() and not plan.sensitive_up_to:
        or_column = ', or give each a number in a column named "protection"' * (columns is not None)
        raise InputError(
            "No cell is marked as sensitive. Say up to what count a cell is sensitive "
            f"(sensitive_up_to){or_column}."
        )
    levels = np.maximum(levels, small * plan.protection)
    # The rounding drops the error of a product such as 10% of 30.
    levels = np.where(layout.is_whole & (levels > 0), np.ceil(levels.round(6)).clip(1), levels)
    return Protection(levels, small * (plan.sensitive_up_to + 1 - values), public)


def per_variable(links: Links, figures: Floats | Bools, combine: np.ufunc = np.maximum) -> Floats:
    """Figures for the layout's cells, combined where cells are shared."""
    combined = np.zeros(links.sums.shape[1])
    combine.at(combined, links.variables, figures)
    return combined


def _refuse_public(plan: SuppressionPlan, layout: Layout, marked: Protection, own: Bools) -> None:
    secret, known = own & marked.sensitive, own & marked.public
    name = layout.names[int(secret.argmax())]
    if (secret & known).any():
        raise InputError(f"The cell {name} is sensitive, but also marked as public. Choose one.")
    other = layout.names[int(known.argmax())] if known[:-1].any() else "a cell that has no row"
    raise InputError(
        f"The sensitive cell {name} can't be protected: it is taken to be the same figure as "
        f"{other}, which is public. If it is, remove one of the marks."
        f"{f' {IF_CHANCE}' * plan.find_links}"
    )


def problem_of(
    plan: SuppressionPlan, layout: Layout, links: Links, marked: Protection
) -> tuple[Problem, Bools]:
    """And which cells can move at all: all but the zeros that are never hidden."""

    def anywhere(cells: Bools) -> Bools:
        return per_variable(links, cells) > 0

    values, levels = per_variable(links, layout.values), per_variable(links, marked.levels)
    values[len(values) - len(links.remainders) :] = links.remainders
    sensitive, public = levels > 0, anywhere(marked.public)
    if sensitive.sum() > MAX_SENSITIVE:
        raise InputError(
            f"There are {sensitive.sum():,} sensitive cells, and at most {MAX_SENSITIVE:,} are "
            "allowed. Merge small rows or columns."
        )
    for variable in np.flatnonzero(sensitive & public).tolist():
        _refuse_public(plan, layout, marked, links.variables == variable)
    unpublished = ~anywhere(layout.origins != Origin.UNPUBLISHED)
    whole = anywhere(layout.is_whole) | (unpublished & (values % 1 == 0))
    absent = anywhere(layout.origins == Origin.ZERO)

    # A sensitive zero is hidden, so in the tables linked to it a hidden cell may be 0.
    group = groups_of(links.sums[:, ~absent])
    with_zeros = np.full(len(values), plan.hide_zeros) | unpublished
    with_zeros[~absent] |= np.isin(group, group[(sensitive & (values == 0))[~absent]])
    movable = ((values > 0) | with_zeros) & ~absent
    room = room_of_totals(links.sums, movable * (values - (whole & ~with_zeros)))

    fixed = public | ~movable
    if not plan.hide_totals:
        fixed |= anywhere(layout.is_margin) & ~sensitive & ~unpublished
    up = np.maximum(levels, per_variable(links, marked.to_threshold))
    down = np.minimum(levels, room)
    return Problem(links.sums, room, up, down, ~fixed, unpublished, whole), movable
