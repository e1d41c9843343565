"""The sizes of a model that decide its cost, found without building its population."""

from dataclasses import dataclass

from dpplan.data.formula.design import Design
from dpplan.data.formula.follow_ups import JointTest, Margin
from dpplan.population.grouping import GroupChoices, arrange
from dpplan.population.scenario import POOL_ROWS, Scenario, scenario_width
from dpplan.population.structure import Structure


@dataclass(frozen=True)
class ModelSize:
    structure: Structure
    pool_rows: int
    width: int  # the columns of [1, X, Z, y]
    is_table: bool = False
    derived_terms: int = 0
    restrictions: tuple[int, ...] = ()  # of each joint test
    has_margins: bool = False

    @classmethod
    def of_scenario(cls, scenario: Scenario) -> "ModelSize":
        shares = scenario.clusters, scenario.cluster_share
        structure = Structure.of_scenario(scenario.method, *shares)
        return cls(structure, POOL_ROWS, scenario_width(scenario))

    @classmethod
    def of_design(cls, design: Design, choices: GroupChoices) -> "ModelSize":
        rows, width = design.rows.shape
        tests = [each for each in design.follow_ups if isinstance(each, JointTest)]
        return cls(
            arrange(design, choices)[0],
            rows,
            width,
            is_table=True,
            derived_terms=len(design.derived_terms),
            restrictions=tuple(len(test.values) for test in tests),
            has_margins=any(isinstance(each, Margin) for each in design.follow_ups),
        )

    @property
    def estimands(self) -> int:
        """At most. See population/estimands.py, for entries too."""
        return self.width - 1 + self.derived_terms + sum(self.restrictions)

    @property
    def entries(self) -> int:
        return self.estimands + sum(count * (count - 1) // 2 for count in self.restrictions)

    @property
    def stored_a_run(self) -> int:
        """The values in the largest array that is kept for each run."""
        return max(self.width, self.estimands) * self.width

    @property
    def shared_levels(self) -> int:
        return sum(map(len, self.structure.shared_shares))

    @property
    def large_clusters(self) -> int:
        shares = self.structure.cluster_shares
        return 0 if shares is None else len(shares)
