"""The tables of one file, side by side, with what has been found between them so far."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
from scipy import sparse

from dpplan.stewardship.suppression.links.subtables import Subtable, subtables_of
from dpplan.stewardship.suppression.solving.clock import Clock
from dpplan.stewardship.suppression.structure.axes import ROUNDING
from dpplan.stewardship.suppression.structure.layout import Layout
from dpplan.support.types import Bools, Floats, Ints

FEW_TABLES = 12  # among these, any match is linked, however likely by chance


class TableSet:
    def __init__(self, layout: Layout, clock: Clock) -> None:
        self.layout, self.clock = layout, clock
        self.subtables: list[list[Subtable]] = []
        for index in range(len(layout.tables)):
            clock.tick()
            self.subtables.append([*subtables_of(layout, index)])
        self.wholes = [own[0] for own in self.subtables]
        self.names = [whole.name for whole in self.wholes]
        self.signatures = np.array([whole.signature for whole in self.wholes])
        self.totals = np.array([whole.total for whole in self.wholes])
        # Any further match between tables that are tied in full follows from that, or is chance.
        self.tied: Bools = np.eye(len(self.wholes), dtype=bool)

    def __len__(self) -> int:
        return len(self.wholes)

    def tie(self, tables: tuple[int, ...]) -> None:
        self.tied[np.ix_([*tables], [*tables])] = True

    def _by_column(self, entries: Floats, column: Ints) -> sparse.csr_array:
        table = np.repeat(np.arange(len(self)), [whole.values.size for whole in self.wholes])
        matrix = sparse.csr_array((entries, (table, column)))
        matrix.eliminate_zeros()
        return matrix

    @cached_property
    def _inner(self) -> tuple[Floats, Ints]:
        values = np.concatenate([whole.values.ravel() for whole in self.wholes])
        return values, pd.factorize(np.concatenate([own.keys.ravel() for own in self.wholes]))[0]

    @cached_property
    def figures(self) -> sparse.csr_array:
        """One row a table, and one column for each combination of labels."""
        return self._by_column(*self._inner)

    def figures_by_position(self) -> sparse.csr_array:
        """As `figures`, but a table of rare labels takes the commonest of its shape."""
        uses = Counter(label for whole in self.wholes for label in whole.all_labels)
        usual = {}
        for whole in sorted(
            self.wholes, key=lambda own: sum(uses[at] for at in chain(*own.labels))
        ):
            usual[whole.values.shape] = whole
        keys = []
        for whole in self.wholes:
            model = usual[whole.values.shape]
            weights = (
                own if {*labels} & {*known} else borrowed
                for labels, known, own, borrowed in zip(
                    whole.labels, model.labels, whole.weights, model.weights, strict=True
                )
            )
            keys.append(replace(whole, weights=tuple(weights)).keys.ravel())
        return self._by_column(self._inner[0], pd.factorize(np.concatenate(keys))[0])

    def smaller(self, whole: int) -> Ints:
        """The tables with a lower total, other than empty ones."""
        return np.flatnonzero((self.totals > 0) & (self.totals < self.totals[whole]))

    def inside(self, whole: int) -> Ints:
        """The smaller tables that nowhere exceed this one."""
        figures, smaller = self.figures, self.smaller(whole)
        over = figures.data > figures[[whole]].toarray()[0, figures.indices] * (1 + ROUNDING)
        counts = np.diff(np.append(0, over.cumsum())[figures.indptr])
        return np.asarray(smaller[counts[smaller] == 0])

    @cached_property
    def _parallel(self) -> Bools:
        """Pairs in which three quarters of the smaller one's cells have labels of the other."""
        values, label = self._inner
        present = self._by_column(np.ones(len(values)), label)
        counts, shared = present.sum(axis=1), (present @ present.T).toarray()
        return np.asarray(4 * shared >= 3 * np.minimum.outer(counts, counts))

    @cached_property
    def alike(self) -> Bools:
        """Tables with just the same labels."""
        labels = [frozenset(map(frozenset, whole.labels)) for whole in self.wholes]
        kind = pd.factorize(pd.Series(labels))[0]
        return np.asarray(np.equal.outer(kind, kind))

    @cached_property
    def siblings(self) -> Bools:
        """Tables that a dimension such as the year separates."""
        source = pd.factorize(np.array([table.source for table in self.layout.tables]))[0]
        return np.asarray(np.equal.outer(source, source))

    @cached_property
    def other_people(self) -> Bools:
        """Tables with much the same labels and other totals, which count different people.

        Among many that are alike, two have one total by chance.
        """
        differ = ~np.equal.outer(self.totals, self.totals) | (self.alike.sum(axis=0) > FEW_TABLES)
        return np.asarray((self._parallel | self.siblings) & (differ & differ.T))
