"""What must be said of a planning file wherever a verdict on it shows."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import pandas as pd

from dpplan.data.formula.values import quoted, resolve
from dpplan.data.tables.load import NOTES
from dpplan.data.tables.profile import suspected_codes
from dpplan.display.formatting import listing
from dpplan.population.units import repeated_units
from dpplan.support.types import Bools


def qualified(label: str, caveats: Sequence[str]) -> str:
    """A verdict's label, as in "Passes, but the rows aren't independent"."""
    return f"{label}, but {listing(caveats)}" if caveats else label


@dataclass(frozen=True)
class FileFacts:
    rows: int = 0  # that are used. A described population has none
    is_sample: bool = False
    repeats: str = ""  # in words, if an id repeats
    suspects: dict[str, tuple[str, ...]] = field(default_factory=dict)  # likely missing codes
    remarks: tuple[str, ...] = ()  # on how the question was read
    reading: tuple[str, ...] = ()  # what the reader left out of the file
    repeated_id: str = ""  # its column, even where the model allows for it
    shaky: dict[str, str] = field(default_factory=dict)  # in the model's fit, by its brief name
    originals: dict[str, str] = field(default_factory=dict)  # the file's own name for a column

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        kept: Bools,
        is_sample: bool,
        used: Iterable[str],
        measured: Collection[str] = (),
        remarks: tuple[str, ...] = (),
    ) -> "FileFacts":
        """Only the `kept` rows count: a code or a repeat that the filter drops does no harm."""
        known = [str(name) for name in frame.columns]
        wanted = {resolve(name, known) for name in used}
        columns = frame.loc[kept, [name in wanted for name in known]]
        numbers = [resolve(name, known) for name in measured]
        repeated_id, repeats = repeated_units(frame, kept, numbers) if is_sample else ("", "")
        suspects = suspected_codes(columns, wanted)
        reading = tuple(frame.attrs.get(NOTES, ()))
        return cls(int(kept.sum()), is_sample, repeats, suspects, remarks, reading, repeated_id)

    @property
    def doubts(self) -> dict[str, str]:
        """A sentence for each column with likely missing codes."""
        return {
            name: f'In "{name}", {quoted(codes, 6)} may stand for missing. Such values count as '
            "data until you declare them (in a plan file, with column_missing, under [data])."
            for name, codes in self.suspects.items()
        }

    @property
    def caveats(self) -> tuple[str, ...]:
        repeats = ("the rows aren't independent",) * bool(self.repeats)
        codes = ("the file may hold missing codes",) * bool(self.suspects)
        return (*repeats, *codes, *self.shaky)

    @property
    def notes(self) -> list[str]:
        doubts = [*self.doubts.values(), *filter(None, [self.repeats]), *self.shaky.values()]
        return [*self.reading, *doubts, *self.remarks]
