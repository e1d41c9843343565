"""Random populations with the tables made from them, and a reader who knows how they were made.

Every cell is the sum of some atoms, the finest counts. The reader has only that and the published
output, and shares no code with dpplan.
"""

import itertools
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.optimize import linprog


@dataclass
class World:
    atoms: np.ndarray
    rows: list = field(default_factory=list)
    members: dict = field(default_factory=dict)  # by a cell's labels: which atoms it sums

    def add(self, axes, among=True, *, ragged=False, **fixed):
        """A table. Each of `axes` maps a dimension's labels to their atoms."""
        axes = {name: own | {"Total": np.True_} for name, own in axes.items()}
        among = np.broadcast_to(among, self.atoms.shape)
        if ragged:  # a label with nobody in it has no row
            axes = {
                name: {label: own for label, own in labels.items() if self.atoms[among & own].any()}
                for name, labels in axes.items()
            }
        for labels in itertools.product(*axes.values()):
            member = among
            for name, label in zip(axes, labels, strict=True):
                member = member & axes[name][label]
            row = fixed | dict(zip(axes, labels, strict=True))
            self.members[frozenset(row.items())] = member.ravel()
            self.rows.append(row | {"value": self.atoms[member].sum()})

    def along(self, axis, labels, groups=None):
        """Labels for one axis of the atoms. `groups` gives the label of each position."""
        index = np.indices(self.atoms.shape)[axis]
        groups = np.arange(len(labels)) if groups is None else np.asarray(groups)
        return {label: groups[index] == at for at, label in enumerate(labels)}

    @property
    def cells(self):
        return pd.DataFrame(self.rows)

    def keys(self, table):
        names = [name for name in self.cells if name not in ("value", "parent")]
        return [
            frozenset((name, label) for name, label in row.items() if label)
            for row in table[names].to_dict("records")
        ]


class Reader:
    def __init__(self, world, published, least_hidden):
        self._members = np.array([world.members[key] for key in world.keys(published)], float)
        self._hidden = (published["value"] == "x").to_numpy()
        self._figures = published["value"].mask(self._hidden, "0").to_numpy(dtype=float)
        self._least = least_hidden
        # No pattern hides a zero that has no row, so the reader knows those.
        printed = np.array([*world.members.values()]).any(axis=0)
        self._bounds = [(0, None if own else 0) for own in printed]

    def extreme(self, cell, sign, hidden=None):
        hidden = self._hidden if hidden is None else hidden
        answer = linprog(
            -sign * self._members[cell],
            A_ub=-self._members[hidden],
            b_ub=np.full(hidden.sum(), -self._least),
            A_eq=self._members[~hidden],
            b_eq=self._figures[~hidden],
            bounds=self._bounds,
            options={"presolve": False},
        )
        assert answer.status in (0, 3)
        return -sign * answer.fun if answer.status == 0 else np.inf

    def least_possible(self, cell):
        """With nothing published but zeros."""
        return self.extreme(cell, -1, self._hidden | (self._figures > 0))


def names(stem, count):
    return [f"{stem}{index}" for index in range(count)]


def small_counts(rng, shape):
    """Some rows are empty, so that a table can leave them out."""
    atoms = rng.poisson(rng.lognormal(rng.uniform(1, 2.5), 0.9, shape))
    atoms *= rng.random((*shape[:2], *[1] * (len(shape) - 2))) > 0.15
    atoms[(slice(None), 0, 0, *[0] * (len(shape) - 3))[: len(shape)]] += 1
    return atoms


def shuffled(rng, labels):
    return {label: labels[label] for label in rng.permutation([*labels]).tolist()}


def parts_and_whole(rng):
    """Men, women and all; or many places and their nation. Some are spelt or turned otherwise."""
    parts, rows, cols = rng.choice([2, 2, 3, 14]), rng.integers(3, 6), rng.integers(2, 4)
    world = World(small_counts(rng, (parts, rows, cols)))
    members = [*world.along(0, names("part", parts)).items(), ("whole", True)]
    odd = rng.choice(parts + 1, rng.integers(0, 3), replace=False)
    for index in rng.permutation(parts + 1):
        row, col = (f"{stem}{index}-" if index in odd else stem for stem in ("age", "kind"))
        axes = [world.along(1, names(row, rows)), world.along(2, names(col, cols))]
        axes = [shuffled(rng, own) for own in axes][:: rng.choice([1, 1, -1])]
        table, among = members[index]
        world.add(dict(zip(("row", "col"), axes, strict=True)), among, ragged=True, table=table)
    return world


def shared_margins(rng):
    """Age by kind and age by place, with one kind also broken down by place."""
    ages, kinds, places = rng.integers(3, 6), rng.integers(2, 4), rng.integers(2, 4)
    world = World(small_counts(rng, (ages, kinds, places)))
    age, kind = world.along(0, names("age", ages)), world.along(1, names("kind", kinds))
    other = world.along(0, names(rng.choice(["age", "band"]), ages))
    world.add({"row": age, "col": kind}, ragged=True, table="by kind")
    among = kind["kind0"] if rng.random() < 0.5 else True
    place = world.along(2, names("place", places))
    world.add({"row": shuffled(rng, other), "col": place}, among, ragged=True, table="by place")
    return world


def regrouped(rng):
    """States, and regions that are made of any of them."""
    states, kinds = rng.integers(5, 9), rng.integers(3, 5)
    world = World(small_counts(rng, (states, kinds)) + 1)
    kind = world.along(1, names("kind", kinds))
    world.add({"row": world.along(0, names("state", states)), "col": kind}, table="states")
    regions = world.along(0, names("region", 3), rng.permutation(np.arange(states) % 3))
    world.add({"row": regions, "col": kind}, table="regions")
    return world


def crossed(rng):
    """Narrow ages by wide regions, and wide ages by narrow regions."""
    ages, places = rng.integers(4, 7), rng.integers(3, 6)
    world = World(
        rng.poisson(rng.lognormal(1, 0.7, (ages, places))) + np.eye(ages, places, dtype=int)
    )
    bands = world.along(0, names("band", 3), np.sort(np.arange(ages) % 3))
    regions = world.along(1, names("region", 2), rng.permutation(np.arange(places) % 2))
    world.add({"row": world.along(0, names("age", ages)), "col": regions}, table="by age")
    axes = [shuffled(rng, bands), world.along(1, names("place", places))][:: rng.choice([1, -1])]
    world.add(dict(zip(("row", "col"), axes, strict=True)), table="by place")
    return world


def part_alone(rng):
    """All people, and the women among them."""
    rows, cols = rng.integers(2, 5, 2)
    world = World(small_counts(rng, (2, rows, cols)))
    axes = {"row": world.along(1, names("age", rows)), "col": world.along(2, names("kind", cols))}
    world.add(axes, table="all")
    world.add(axes, world.along(0, "mw")["w"], ragged=True, table="women")
    return world


def three_way(rng):
    shape = rng.integers(2, 5, 3)
    world = World(small_counts(rng, shape))
    dimensions = ["sex", "row", "col"]
    world.add({name: world.along(at, names(name, shape[at])) for at, name in enumerate(dimensions)})
    world.rows = [row for row in world.rows if row["value"] or rng.random() < 0.5]
    return world


def hierarchical(rng):
    """Counties in states in regions, of any size and depth."""
    counties, kinds = rng.integers(5, 10), rng.integers(2, 4)
    world = World(small_counts(rng, (counties, kinds)))
    state = np.unique(rng.integers(0, 4, counties), return_inverse=True)[1]
    places = world.along(0, names("county", counties))
    places |= world.along(0, names("state", state.max() + 1), state)
    places["region"] = places["state0"] | places.get("state1", False)
    world.add({"row": shuffled(rng, places), "col": world.along(1, names("kind", kinds))})
    parents = {f"county{index}": f"state{own}" for index, own in enumerate(state)}
    parents |= {"state0": "region", "state1": "region"}
    world.rows = [row | {"parent": parents.get(row["row"], "")} for row in world.rows]
    return world


KINDS = parts_and_whole, shared_margins, regrouped, crossed, part_alone, three_way, hierarchical


def assert_promise_kept(world, result):
    """Every count up to the threshold is hidden, and its range is as wide as was promised."""
    plan, published = result.plan, result.publishable
    reader = Reader(world, published, least_hidden=0 if plan.hide_zeros else 1)
    audit = dict(zip(world.keys(result.summary), result.summary.to_dict("records"), strict=True))
    checked = 0
    for cell, key in enumerate(world.keys(published)):
        value = world.atoms.ravel()[world.members[key]].sum()
        assert published["value"][cell] in ("x", str(value))
        if not 0 < value <= plan.sensitive_up_to:
            assert value or plan.hide_zeros or published["value"][cell] == "0"
            continue
        low, high = reader.extreme(cell, -1), reader.extreme(cell, 1)
        assert high >= max(plan.sensitive_up_to + 1, value + plan.protection) - 1e-6, key
        assert low <= value - plan.protection + 1e-6 or low <= reader.least_possible(cell) + 1e-6
        assert low - 1e-6 <= audit[key]["lower"] and audit[key]["upper"] <= high + 1e-6, key
        checked += 1
    return checked
