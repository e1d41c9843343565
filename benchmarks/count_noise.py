"""The model for counts: its error and coverage on simulated counts, and its speed.

    python benchmarks/count_noise.py time [AREAS ...]     6,000 areas, unless others are given
    python benchmarks/count_noise.py tuning               about 10 minutes
    python benchmarks/count_noise.py held-out             about 4 minutes

The last two take --areas, --seeds, --model and --only, which picks cases by a part of their name.
"""

import argparse
import resource
import sys
import time

import numpy as np
import pandas as pd
from count_cases import HELD_OUT, TUNING, Case

from dpplan import InputError
from dpplan.stewardship.variance.example import MEAN, VARIANCE, simulated_counts
from dpplan.stewardship.variance.plan import VariancePlan

TARGET_SECONDS = 30
SETS = {"tuning": (TUNING, 0), "held-out": (HELD_OUT, 300)}


def judge(case: Case, seed: int, size: int, model: str) -> dict[str, float]:
    areas = case.draw(seed, size)
    plan = VariancePlan(mean=case.mean, variance="s2 ~ log(population)", model=model)
    try:
        found = plan.run(data=areas).summary
    except InputError as error:
        print(f"Refused: {case.name}, seed {seed}: {error}")
        return {}
    truth = areas["reference"]
    covered = truth.between(found["lower"], found["upper"])
    before, after = ((found[name] - truth) ** 2 for name in ("published", "estimate"))
    return {
        "zeros": (truth == 0).mean(),
        "rmse_ratio": np.sqrt(after.mean() / before.mean()),
        "coverage": covered.mean(),
        "largest": covered[truth.nlargest(size // 20).index].mean(),
        "variance_ratio": found["variance"].mean() / before.mean(),
    }


def accuracy(options: argparse.Namespace) -> None:
    cases, first_seed = SETS[options.what]
    fits = pd.DataFrame(
        {"case": name, **judge(case, first_seed + seed, options.areas, options.model)}
        for name, case in cases.items()
        if options.only in name
        for seed in range(options.seeds)
    ).dropna()
    worst = {"rmse_ratio": "max", "coverage": "min", "largest": "min"}
    by_case = fits.groupby("case", sort=False)
    print(by_case.mean().join(by_case.agg(worst).add_prefix("worst_")).round(3).to_string())
    print(f"\nOver {len(fits)} fits:")
    print(fits.drop(columns="case").describe().loc[["min", "50%", "max"]].round(3).to_string())
    covariates = fits["case"].str.rpartition("| ")[2].rename("covariates")
    print(fits.groupby(covariates)["rmse_ratio"].agg(["min", "median", "max"]).round(3).to_string())
    for target, missed in {
        "RMSE at most 2% above the published counts'": fits["rmse_ratio"] > 1.02,
        "Coverage of at least 92%": fits["coverage"] < 0.92,
        "Coverage of at least 88% in the largest 5%": fits["largest"] < 0.88,
    }.items():
        print(f"{target}: {f'MISSED in {missed.sum()}' if missed.any() else 'met'}")


def speed(options: argparse.Namespace) -> None:
    plan = VariancePlan(mean=MEAN, variance=VARIANCE, model=options.model)
    for size in options.sizes or [6000]:
        areas = simulated_counts(size)
        start, cpu = time.perf_counter(), time.process_time()
        result = plan.run(data=areas)
        took, cpu = time.perf_counter() - start, time.process_time() - cpu
        unit = 1 if sys.platform == "darwin" else 1024
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
        met = f"; target {TARGET_SECONDS} s: {'met' if took < TARGET_SECONDS else 'MISSED'}"
        print(
            f"{size:,} areas: {took:.1f} s ({cpu:.1f} s of CPU); peak so far {peak:.2f} GB; "
            f"coverage {result.overall['coverage']:.1%}{met if size == 6000 else ''}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("what", choices=["time", *SETS])
    parser.add_argument("sizes", nargs="*", type=int)
    parser.add_argument("--areas", type=int, default=2500)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    (speed if options.what == "time" else accuracy)(options)


if __name__ == "__main__":
    main()
