"""From a file's bytes to a verdict: the time and the peak memory, by format and by size.

    python benchmarks/tables.py [COUNTS.csv]

The table is a random one, shaped like Angrist and Evans's (1998) extract of the 1980 Census. To
time the extract itself, pass a CSV of its distinct rows with a `count` column.
"""

import io
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from timing import show

from dpplan.data.tables.load import fingerprint, read_table
from dpplan.data.tables.profile import profile, suspected_codes
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.simulator import Simulator

ROWS = 254_654
FORMULA = "work ~ morekids + age + afam + hispanic + other"
TARGET_SECONDS, TARGET_GROWTH, TARGET_GIGABYTES = 5, 10, 2


def census_like() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    shares = {"morekids": 0.38, "afam": 0.05, "hispanic": 0.07, "other": 0.06}
    flags = {name: rng.random(ROWS) < share for name, share in shares.items()}
    weeks = rng.normal(8 - 15 * flags["morekids"], 55).round().clip(0, 52).astype(int)
    return pd.DataFrame(
        {name: np.where(flag, "yes", "no") for name, flag in flags.items()}
        | {name: rng.choice(["female", "male"], ROWS) for name in ("gender1", "gender2")}
        | {"age": rng.integers(21, 36, ROWS), "work": weeks}
    )


def expanded(path: Path) -> pd.DataFrame:
    counts = pd.read_csv(path)
    return counts.loc[counts.index.repeat(counts.pop("count"))].reset_index(drop=True)


def saved(table: pd.DataFrame, ending: str) -> bytes:
    file = io.BytesIO()
    if ending == "csv":
        table.to_csv(file, index=False)
    elif ending == "dta":
        labelled = dict.fromkeys(table.select_dtypes("str"), "category")
        table.astype(labelled).to_stata(file, write_index=False)
    else:
        table.to_parquet(file)
    return file.getvalue()


def peak_gigabytes() -> float:
    """Of this process alone, where Linux tells: getrusage would count its parent's peak too."""
    status = Path("/proc/self/status")
    if not status.exists():
        return float("nan")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def to_verdict(content: bytes, name: str) -> tuple[float, float]:
    """All that the page does for an upload, in seconds and gigabytes."""
    start = time.perf_counter()
    data = {"file": name, "fingerprint": fingerprint(content), "formula": FORMULA}
    frame = read_table(content, name)
    profile(frame)
    suspected_codes(frame, frame.columns)
    str(Simulator(frame).run(RegressionPlan.from_dict({"data": data})).verdict)
    return time.perf_counter() - start, peak_gigabytes()


def in_a_fresh_process(content: bytes, name: str) -> tuple[float, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as worker:
        return worker.submit(to_verdict, content, name).result()


def main() -> None:
    table = expanded(Path(sys.argv[1])) if sys.argv[1:] else census_like()
    for ending in ("csv", "dta", "parquet"):
        once, _ = in_a_fresh_process(saved(table, ending), f"table.{ending}")
        show(f"{len(table):,} rows of .{ending}, from bytes to verdict", once, TARGET_SECONDS)
        larger = saved(pd.concat([table] * 10, ignore_index=True), ending)
        tenfold, peak = in_a_fresh_process(larger, f"table.{ending}")
        show(f"{10 * len(table):,} rows of .{ending}, from bytes to verdict", tenfold)
        print(
            f"    {tenfold / once:.1f} times as long (target: about {TARGET_GROWTH} at most), "
            f"in {peak:.2f} GB (target: under {TARGET_GIGABYTES})",
            flush=True,
        )


if __name__ == "__main__":
    main()
