"""Factors and absorbed effects as 0/1 columns, whose meaning doesn't depend on the rows at hand."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpplan.data.formula.design import Design
from dpplan.data.formula.fit_options import Crossing
from dpplan.data.formula.rank import collinear
from dpplan.data.formula.syntax import Node
from dpplan.data.formula.values import Labels, as_labels, read_column, take
from dpplan.exporting.expressions import RWriter, level_values
from dpplan.exporting.r_code import RCode, among, call, joined, literal, operation
from dpplan.exporting.r_text import r_list
from dpplan.support.errors import InputError
from dpplan.support.types import Bools, Ints

MOST_ABSORBED_LEVELS = 100
_FEWEST_ROWS_A_LEVEL = 5
_DIGITS = 12


@dataclass(frozen=True)
class Category:
    """An expression in R, with the value of each of its levels."""

    code: RCode
    values: Sequence[str | float]

    @classmethod
    def of(cls, writer: RWriter, node: Node, labels: Labels) -> "Category":
        code, values = writer.value(node), level_values(labels)
        numbers = labels.numbers or ()
        if all(float(number).is_integer() for number in numbers):
            return cls(code, values)
        # R's arithmetic and its reading of decimals may differ from Python's in the last digit.
        spelt = [f"{number:.{_DIGITS}g}" for number in numbers]
        if len(set(spelt)) < len(spelt):
            raise InputError(
                f'Some levels of "{node.label}" differ only by rounding error. Round it first.'
            )
        return cls(call("sprintf", f'"%.{_DIGITS}g"', operation("+", code, literal(0))), spelt)

    def is_level(self, place: int) -> RCode:
        return operation("==", self.code, literal(self.values[place]))

    @property
    def is_known(self) -> RCode:
        return among(self.code, self.values)


@dataclass(frozen=True)
class AbsorbedDummies:
    name: str
    is_known: RCode
    dummies: list[tuple[str, RCode]]  # of every level but the first
    codes: Ints  # each row's level


def _check_levels(design: Design) -> None:
    finest = max(design.absorbed, key=lambda each: each.count)
    levels = sum(each.count for each in design.absorbed)
    is_like_an_id = finest.count > max(10, len(finest.codes) / _FEWEST_ROWS_A_LEVEL)
    if levels > MOST_ABSORBED_LEVELS or is_like_an_id:
        raise InputError(
            f'The server can\'t absorb effects, and "{finest.name}" has {finest.count:,} levels in '
            f"{len(finest.codes):,} rows: too many to enter as dummies. A script takes "
            f"{MOST_ABSORBED_LEVELS} absorbed levels in all, and no id. Absorb a coarser column, "
            "or none."
        )


def _absorbed(writer: RWriter, name: str, crossing: Crossing, kept: Bools) -> AbsorbedDummies:
    columns = [as_labels(take(read_column(writer.frame, each), kept)) for each in crossing]
    columns = [labels.without_unused() for labels in columns]
    categories = [
        Category.of(writer, Node("name", each), labels)
        for each, labels in zip(crossing, columns, strict=True)
    ]
    rows = np.column_stack([labels.codes for labels in columns])
    cells, codes = np.unique(rows, axis=0, return_inverse=True)
    dummies = [
        (
            f"{name}[{'#'.join(each.levels[at] for each, at in zip(columns, cell, strict=True))}]",
            joined("&", [each.is_level(at) for each, at in zip(categories, cell, strict=True)]),
        )
        for cell in cells
    ]
    is_known = categories[0].is_known
    if len(crossing) > 1:
        is_known = RCode(r_list((f"({code.text})" for _, code in dummies), " |"))
    return AbsorbedDummies(name, is_known, dummies[1:], codes.ravel().astype(np.int64))


def absorbed_dummies(writer: RWriter, design: Design) -> list[AbsorbedDummies]:
    if design.absorbed:
        _check_levels(design)
    pairs = zip(design.absorbed, design.model.options.absorbed, strict=True)
    return [_absorbed(writer, each.name, crossing, design.kept) for each, crossing in pairs]


def redundant(absorbed: Sequence[AbsorbedDummies]) -> set[int]:
    """Of all their dummies in order, those that the others explain, as a state does its region."""
    if len(absorbed) < 2 or not all(each.dummies for each in absorbed):
        return set()
    cells = np.unique(np.column_stack([each.codes for each in absorbed]), axis=0)
    blocks = [np.eye(len(each.dummies) + 1)[cells[:, at], 1:] for at, each in enumerate(absorbed)]
    columns = np.tile(np.hstack(blocks), (3, 1))  # `collinear` needs more rows than columns
    return set(collinear(columns, range(columns.shape[1])))
