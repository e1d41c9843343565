"""Real public tables that ship with the package. LICENSE.txt beside them has their terms."""

from dataclasses import dataclass
from importlib.resources import files


@dataclass(frozen=True)
class Example:
    title: str
    credit: str
    file: str

    def content(self) -> bytes:
        return files(__name__).joinpath(self.file).read_bytes()


_THROUGH = "through Cunningham's Causal Inference: The Mixtape and the causaldata package (MIT)."

EXAMPLES = {
    "cps": Example(
        "Earnings in the Current Population Survey",
        f"CPS comparison sample of Dehejia and Wahba (1999), {_THROUGH}",
        "cps.parquet",
    ),
    "nsw": Example(
        "The National Supported Work experiment",
        f"LaLonde (1986) and Dehejia and Wahba (1999), {_THROUGH}",
        "nsw.parquet",
    ),
    "nsw-panel": Example(
        "The National Supported Work experiment, with a row for each person and year",
        f"LaLonde (1986) and Dehejia and Wahba (1999), {_THROUGH}",
        "nsw-panel.parquet",
    ),
    "card": Example(
        "Schooling and wages in the National Longitudinal Survey of Young Men",
        f"Card (1995), {_THROUGH}",
        "card.parquet",
    ),
}
