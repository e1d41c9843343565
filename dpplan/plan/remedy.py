"""Why a plan falls short, and a change that may help."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

CauseName = Literal[
    "failed",
    "ties",
    "escaped",
    "repaired",
    "naive",
    "clipping",
    "biased",
    "undercovers",
    "classical",
    "noise",
    "model",
    "small file",
]


@dataclass(frozen=True)
class Cause:
    name: CauseName
    brief: str  # a few words, for a table's cell
    reason: str
    remedy: str

    def at_a_fixed_n(self) -> "Cause":
        """Without the advice to raise it."""
        remedy = re.sub(r"(?<=aise )(?:ε or n|n or ε)\b", "ε", self.remedy)
        remedy = re.sub(r"Raise n, or (\w)", lambda match: match[1].upper(), remedy)
        return replace(self, remedy=remedy)


@dataclass(frozen=True)
class Remedy:
    title: str
    actor: Literal["analyst", "operator"]
    changes: Mapping[Any, Any] = field(repr=False)
    how: str
    caution: str = ""  # a change to the guarantee, or to the model
    keeps_the_fit: bool = False  # it only writes the model in another way
    mends_the_model: bool = False  # it is for the model's own coverage, and may well cost ε
