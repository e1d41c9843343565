"""The part of a plan that says which table to use, and how to read it."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, StrictStr, model_validator

from dpplan.plan.base import Section
from dpplan.plan.fields import MAX_N, Named, SampleSize, Text, whole

ColumnType = Literal["number", "category"]
Separator = Literal[",", ";", "\t", "|", " "]


def _as_text(code: object) -> object:
    return f"{code:.15g}" if type(code) in (int, float) else code


MissingCodes = tuple[Annotated[Text, BeforeValidator(_as_text)], ...]


class TableSource(Section):
    """With neither `file` nor `example`, the table is passed in memory.

    A reading option that is left out is worked out from the file.
    """

    # What says where one file is and how it is laid out, and so doesn't hold for another.
    OF_ONE_FILE: ClassVar = frozenset(
        {"file", "example", "fingerprint", "sheet", "header_row", "separator", "encoding"}
    )

    _OF_ITS_USE: ClassVar = frozenset({"where", "treat_as", "confidential_rows"})

    file: Text | None = None
    example: Literal["cps", "nsw", "nsw-panel", "card"] | None = None
    fingerprint: Text | None = None
    where: StrictStr = ""
    treat_as: Literal["sample", "population"] = "sample"
    confidential_rows: SampleSize | None = None  # before any filter, as the file's rows are
    sheet: Text | None = None
    header_row: Annotated[int, whole(1, 1000)] | None = None
    separator: Separator | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Text | None = None
    keep_summary_rows: StrictBool = False
    keep_text: StrictBool = Field(False, exclude=True)  # asked for by code, so never saved
    types: Named[ColumnType] = {}
    missing: MissingCodes = ()
    column_missing: Named[MissingCodes] = {}

    @model_validator(mode="after")
    def _one_table(self) -> Self:
        if self.file is not None and self.example is not None:
            raise ValueError("A plan takes a file or an example, not both. Remove one.")
        return self

    @property
    def is_sample(self) -> bool:
        return self.treat_as == "sample"

    def scaled(self, rows_used: int, rows_of_file: int) -> int:
        """The n of a model or statistic that uses so many of the file's rows."""
        if self.confidential_rows is None:
            return rows_used
        return min(round(self.confidential_rows * rows_used / rows_of_file), MAX_N)

    def missing_codes(self, column: str) -> tuple[str, ...]:
        return (*self.missing, *self.column_missing.get(column, ()))

    def for_file(self, name: str) -> "TableSource":
        """Another file with the same columns, and so the same types and missing codes."""
        kept = TableSource.model_fields.keys() - self.OF_ONE_FILE - self._OF_ITS_USE
        return TableSource(file=name, **{key: getattr(self, key) for key in kept})

    def reading(self) -> "TableSource":
        """Only what decides the table, and not what is then done with it."""
        keys = TableSource.model_fields.keys() - self._OF_ITS_USE
        return TableSource(**{key: getattr(self, key) for key in keys})
