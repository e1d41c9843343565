"""What each format's reader hands back."""

from dataclasses import dataclass, field

import pandas as pd


@dataclass(frozen=True)
class Reading:
    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    encoding: str | None = None  # where the format leaves it open
