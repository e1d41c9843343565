"""Why a plan falls short, and a change that may help."""

from collections.abc import Mapping
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class Remedy:
    title: str
    actor: Literal["analyst", "operator"]
    changes: Mapping[Any, Any] = field(repr=False)
    how: str
    caution: str = ""  # a change to the guarantee, or to the model
    keeps_the_fit: bool = False  # it only writes the model in another way
    mends_the_model: bool = False  # it is for the model's own coverage, and may well cost ε
