"""What each characteristic of a table adds to its utility."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from dpplan.stewardship.columns import Columns, plain_name
from dpplan.support.errors import InputError, suggest
from dpplan.support.types import Floats

NEST_TERM, CONSTANT = "ln(share within nest)", "Constant"

# Segarra (2024), "Regression Results (Full)", column 2: coefficients and robust standard errors.
_PUBLISHED = {
    "employment_status": (0.518, 0.038),
    "industry": (-0.112, 0.033),
    "occupation": (-0.459, 0.036),
    "gender": (0.069, 0.058),
    "injury_event": (-0.453, 0.029),
    "age": (-0.525, 0.038),
    "state": (-0.350, 0.107),
    "race_ethnicity": (-0.509, 0.034),
    "document_source": (-0.958, 0.061),
    "type_count": (-0.016, 0.028),
    "type_percent": (-0.482, 0.062),
    "type_rate": (-0.179, 0.034),
    "bar_chart": (0.337, 0.060),
    "line_chart": (0.660, 0.051),
    "multiple_years": (-0.274, 0.025),
    "current_year": (1.170, 0.080),
    CONSTANT: (-3.308, 0.118),
    NEST_TERM: (0.358, 0.037),
}


@dataclass(frozen=True, eq=False)
class Preferences:
    table: pd.DataFrame  # term, coefficient, se
    origin: str
    cautions: tuple[str, ...] = ()
    covariance: Floats | None = None
    shares: frozenset[str] = frozenset()  # plain names of those that were fitted on 0 to 1
    added: tuple[str, ...] = ()  # characteristics that only the plan names

    @property
    def coefficients(self) -> dict[str, float]:
        """Those of the characteristics: the other terms cancel out of a valuation."""
        every = zip(self.table["term"], self.table["coefficient"], strict=True)
        return {term: value for term, value in every if term not in (CONSTANT, NEST_TERM)}

    def with_coefficients(self, chosen: Mapping[str, float]) -> "Preferences":
        if not chosen:
            return self
        rows = {plain_name(row[0]): row for row in self.table.itertuples(index=False, name=None)}
        rows |= {plain_name(name): (name, value, np.nan) for name, value in chosen.items()}
        table = pd.DataFrame(rows.values(), columns=self.table.columns)
        origin = f"{self.origin} The plan sets {len(chosen)} by hand."
        before = set(map(plain_name, self.coefficients))
        added = tuple(name for name in chosen if plain_name(name) not in before)
        return replace(self, table=table, origin=origin, covariance=None, added=added)

    def _refuse_misspelt(self, columns: Columns, besides: tuple[str, ...]) -> None:
        """Left out, a misspelt column or coefficient would count as 0."""
        known = self.coefficients
        spare = columns.others([*besides, *known])
        for name in self.added:
            if name not in columns:
                names = [*map(str, spare), *(each for each in known if each not in self.added)]
                raise InputError(
                    f'The plan sets a coefficient for "{name}", which no table has as a '
                    f"characteristic, so it would change nothing.{suggest(name, names)} Correct "
                    "it, or remove it."
                )
        absent = [plain_name(name) for name in known if name not in columns]
        for name in spare:
            alike = get_close_matches(plain_name(name), absent, cutoff=0.8)
            if alike or columns.has_numbers(name) or columns.has_flags(name):
                raise InputError(
                    f'The column "{name}" has no coefficient, so it can\'t be valued.'
                    f"{suggest(str(name), [*known, *besides])} Rename it, remove it, or give it "
                    f"one under [coefficients] in a plan. Those with one: {', '.join(known)}."
                )

    def characteristics(self, columns: Columns, *, besides: tuple[str, ...]) -> pd.DataFrame:
        """The file's columns that have a coefficient. An empty cell is 0."""
        self._refuse_misspelt(columns, besides)
        present = [name for name in self.coefficients if name in columns]
        found = {name: columns.numbers(name, blank=0, signed=True) for name in present}
        for name, values in found.items():
            columns.refuse_rows(
                ((values < 0) | (values > 1)) & (plain_name(name) in self.shares),
                name,
                "outside 0 to 1",
                "Its coefficient was estimated on that scale. Give 1 for yes, 0 for no, or the "
                "share of cells that have it, such as 0.75 for 75%.",
            )
        return pd.DataFrame(found, index=columns.frame.index)

    def utility(self, characteristics: pd.DataFrame) -> Floats:
        coefficients = self.coefficients
        weights = np.array([coefficients[name] for name in characteristics.columns], dtype=float)
        return np.asarray(characteristics.to_numpy(dtype=float) @ weights)


PUBLISHED = Preferences(
    pd.DataFrame(
        [(term, *figures) for term, figures in _PUBLISHED.items()],
        columns=["term", "coefficient", "se"],
    ),
    "The coefficients are Segarra's (2024), from page views of the US Census of Fatal "
    "Occupational Injuries. Your own users may value other things.",
    shares=frozenset(_PUBLISHED),
)
