"""Checks the fast engine against the rows engine, which is the definition, on random plans.

    python benchmarks/engines.py [--plans 200] [--seed 0] [--workers N]

Each plan is screened on a few seeds. A figure that stands out is tested again on more seeds, all
fresh, and disagrees if it stands out again on the same side. The exit status is then 1.
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from engine_figures import QUANTILES, SHARES, Comparison, compare, readings_of
from engine_plans import Case, random_case
from scipy import stats

from dpplan.regression.simulation.result import Result

SCREENING_SEEDS, FRESH_SEEDS = 4, 16  # for each engine
FAST_RUNS, FEWEST_RUNS, ROWS_WORK = 400, 20, 12_000_000  # for each seed
SCREENING_CHANCE = 0.05  # that a sound plan is tested again
CHANCE = 0.01  # that sound engines are said to disagree on any plan


class Trial(NamedTuple):
    case: Case
    comparisons: list[Comparison]
    is_valid: bool
    ci_ratio: float

    @property
    def flagged(self) -> list[Comparison]:
        limit = stats.norm.isf(SCREENING_CHANCE / 2 / max(len(self.comparisons), 1))
        return [each for each in self.comparisons if not abs(each.z) < limit]


def with_more_noise(result: Result, share: float) -> Result:
    """The intervals move with the estimates and keep their widths, which is hardest to see."""
    draws, release = result.draws, result.draws.release
    extra = share * (release.estimate - draws.ols_estimate)
    release = replace(
        release,
        estimate=release.estimate + extra,
        low=release.low + extra,
        high=release.high + extra,
    )
    return Result(result.plan, replace(draws, release=release))


def run_trial(case: Case, seeds: np.ndarray, planted: float) -> Trial:
    """`seeds` has a row for each engine."""
    simulator = case.simulator()
    fast = [simulator.run(case.plan("auto", FAST_RUNS, int(seed))) for seed in seeds[0]]
    runs = min(max(ROWS_WORK // case.rows_work(len(fast[0].terms)), FEWEST_RUNS), FAST_RUNS)
    rows = [simulator.run(case.plan("rows", runs, int(seed))) for seed in seeds[1]]
    metrics = fast[0].metrics
    if planted:
        fast = [with_more_noise(each, planted) for each in fast]
    comparisons = compare(readings_of(fast), readings_of(rows))
    ci_ratio = float(np.median(metrics.figures["ci_ratio"]))
    return Trial(case, comparisons, bool(metrics.valid.all()), ci_ratio)


def disagreements(first: Trial, second: Trial, plans: int) -> list[Comparison]:
    """By Bonferroni's bound, and Student's t since an error may rest on the seeds' own spread."""
    sides = {(each.figure, each.term): np.sign(each.z) for each in first.flagged}
    limit = stats.t.isf(CHANCE / plans / len(sides), FRESH_SEEDS - 1)
    return [
        each
        for each in second.comparisons
        if not each.z * sides.get((each.figure, each.term), 0) < limit
    ]


def check(seed: int, plans: int, planted: float, number: int) -> tuple[Trial, list[Comparison]]:
    """One plan's screening, and its disagreements."""
    case, rng = random_case(seed, number), np.random.default_rng([seed, number, 1])
    seeds = rng.choice(2**31, (2, SCREENING_SEEDS + FRESH_SEEDS), replace=False)
    first = run_trial(case, seeds[:, :SCREENING_SEEDS], planted)
    if not first.flagged:
        return first, []
    return first, disagreements(first, run_trial(case, seeds[:, SCREENING_SEEDS:], planted), plans)


def _regime(trial: Trial) -> str:
    if not trial.is_valid:
        return "invalid"
    return "CI ratio " + ("under 1.02", "to 2", "over 2")[np.digitize(trial.ci_ratio, [1.02, 2])]


def show_plans(trials: Sequence[Trial]) -> None:
    privacies = [trial.case.values["privacy"] for trial in trials]
    tallies = {
        "Models": [trial.case.kind for trial in trials],
        "Mechanisms": [trial.case.mechanism for trial in trials],
        "Bounds": [each["bounds"] for each in privacies if "bounds" in each],
        "Noise": [_regime(trial) for trial in trials],
    }
    for title, names in tallies.items():
        print(f"{title}: " + "; ".join(f"{name} {n}" for name, n in sorted(Counter(names).items())))


def show_scores(trials: Sequence[Trial]) -> None:
    """Terms share their runs, so the mean's error is taken between plans."""
    scores: dict[tuple[str, str], dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        for each in trial.comparisons:
            for figure in each.figure, "all":
                scores[trial.case.mechanism, figure][trial.case.number].append(each.z)
    print(f"\n{'Screening z, fast less rows':<34}{'plans':>6}{'mean':>8}{'its error':>11}{'SD':>7}")
    for mechanism in sorted({trial.case.mechanism for trial in trials}):
        for figure in ("all", *SHARES, *QUANTILES):
            if len(plans := [*scores[mechanism, figure].values()]) > 2:
                means, spread = [np.mean(each) for each in plans], np.std(np.concatenate(plans))
                print(
                    f"{mechanism + ': ' + figure:<34}{len(plans):6}{np.mean(means):+8.2f}"
                    f"{stats.sem(means):11.2f}{spread:7.2f}"
                )


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plans", type=int, default=200, help="how many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, help="processes; by default one a core")
    parser.add_argument("--only", type=int, nargs="+", metavar="PLAN", help="just these plans")
    parser.add_argument(
        "--plant",
        type=float,
        default=0,
        metavar="SHARE",
        help="add this to the fast engine's noise",
    )
    return parser.parse_args()


def main() -> int:
    arguments = _arguments()
    work = partial(check, arguments.seed, arguments.plans, arguments.plant)
    trials: list[Trial] = []
    disagreeing = 0
    with ProcessPoolExecutor(arguments.workers) as pool:
        for trial, found in pool.map(work, arguments.only or range(arguments.plans)):
            trials.append(trial)
            if found:
                disagreeing += 1
                print(trial.case, _regime(trial), *found, sep="\n  ", flush=True)
            if len(trials) % 20 == 0:
                print(f"{len(trials)} plans are done.", file=sys.stderr)
    print()
    show_plans(trials)
    show_scores(trials)
    print(
        f"\nOf {sum(len(trial.comparisons) for trial in trials):,} comparisons, "
        f"{sum(len(trial.flagged) for trial in trials)} in "
        f"{sum(bool(trial.flagged) for trial in trials)} plans were tested again. "
        f"The engines disagree on {disagreeing} of {len(trials)} plans."
    )
    return int(disagreeing > 0)


if __name__ == "__main__":
    sys.exit(main())
