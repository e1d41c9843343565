"""Writes seeded results for a wide spread of plans, one file each, with every digit.

To show that a change leaves results alone, run it before and after, and compare the folders:

    python benchmarks/snapshot.py before    ...    python benchmarks/snapshot.py after
    diff -r before after
"""

import contextlib
import io
import itertools
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import causaldata
import pandas as pd

import dpplan
from dpplan.cli import main as command
from dpplan.plan.link import to_link
from dpplan.project.workbench import Workbench
from dpplan.study import Estimates, StudyPlan, run_study

EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path.insert(0, str(EXAMPLES / "adassp"))

from dpplan_adassp import AdaSSP  # noqa: E402

BOUNDS = ("dp-range", "dp-adaptive", "public", "local", "group")
MECHANISMS = ("laplace", "gaussian", "mos")
WAGES = {"file": "wages.csv", "formula": "lwage ~ educ + exper + I(exper^2) + black + south"}
POPULATIONS = {
    "scenario": {},
    "cps": {"data": {"example": "cps", "formula": "re78 ~ educ + age + marr"}, "n": 200_000},
    "small-file": {"data": WAGES, "n": 1_000_000, "focus": ["educ"]},
}
VARIANTS = {
    "tight": {"privacy.calibration": "tight"},
    "asymptotic": {"privacy.interval": "asymptotic", "privacy.epsilon": 0.3},
    "tiny-n": {"n": 60},
    "small-n": {"n": 900},
    "huge-n": {"n": 10**9},
    "rows": {"n": 5000, "simulation.engine": "rows"},
    "tiny-epsilon": {"privacy.epsilon": 0.01},
    "large-delta": {"privacy.delta": 1e-3, "privacy.confidence": 0.9},
    "large-subsets": {"privacy.mos_fraction": 0.5, "n": 8000},
}
SCENARIOS = {
    "collinear": {"scenario.correlation": 0.95, "scenario.omit_x2": True},
    "rare": {"scenario.share_d": 0.0005, "n": 2000},
    "skewed": {"scenario.skew": 20, "scenario.heteroscedasticity": 2},
    "wide": {"scenario.extra_predictors": 15, "effects.x1": 0.02},
    "limited": {"privacy.bounds": "public", "privacy.limits.x1": [-1, 1]},
}
STATISTICS = {
    "mean": {},
    "centred": {"method": "centred", "variance": "private"},
    "known-n": {"method": "known-n", "variance": "worst-case"},
    "sd": {"type": "sd"},
    "difference": {"type": "difference", "group": "black == 1"},
    "split": {"type": "difference", "group": "black == 1", "split_groups": True},
    "count": {"type": "count", "group": "black == 1"},
    "histogram": {"type": "histogram"},
    "quantile": {"type": "quantile", "quantile": 0.9},
}
REFUSED = [
    {"privacy": {"mechanism": "cauchy"}},
    {"privacy": {"mechanism": 3}},
    {"privacy": {"bounds": "none"}},
    {"privacy": {"epsilon": -1}},
    {"privacy": {"epsilom": 1}},
    {"privacy": 4},
    {"epsilon": 1},
    {"kind": "regresion"},
    {"kind": "statistic", "privacy": {"mechanism": "exponential"}},
    {"kind": "project", "items": [{"name": "a", "plan": {"kind": "regression", "n": 1}}]},
    {"kind": "study", "base": {"n": 1}},
    {"kind": "study", "sweep": {"mechanism": ["cauchy"]}},
]


class Flaky:
    """A plug-in that keeps state between runs, and fails in some."""

    runs = 0

    def fit(self, x, y, bounds, budget, rng):
        self.runs += 1
        if self.runs % 7 == 0:
            return None
        estimate, low, high, _ = AdaSSP().fit(x, y, bounds, budget, rng)
        return Estimates(estimate, low, high)


def plan_of(values, changes=None) -> dpplan.Plan:
    return dpplan.Plan.from_dict(values, folder=".").with_changes(changes or {})


def written(result) -> str:
    parts = [result.describe(), result.summary.to_csv()]
    if isinstance(runs := getattr(result, "runs", None), pd.DataFrame):
        parts.append(str(pd.util.hash_pandas_object(runs).sum()))
    if hasattr(result, "request"):
        parts.append(result.request.to_toml())
    return "\n".join(parts)


def printed(plan: dpplan.Plan | Path, *words: str) -> str:
    """What a command prints, less its progress; and any report that it writes."""
    if isinstance(plan, dpplan.Plan):
        plan.save("plan.toml")
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = command(
            [words[0], str(plan) if isinstance(plan, Path) else "plan.toml", *words[1:]]
        )
    notes = [line for line in err.getvalue().splitlines() if not line.endswith("%")]
    report = Path("report.html").read_text() if words[0] == "report" else ""
    return "\n".join([str(status), out.getvalue(), *notes, report])


def regressions() -> Iterator[tuple[str, str]]:
    for (name, values), mechanism in itertools.product(POPULATIONS.items(), MECHANISMS):
        base = plan_of(values, {"privacy.mechanism": mechanism, "simulation.runs": 200})
        cases = {bounds: {"privacy.bounds": bounds} for bounds in BOUNDS}
        cases |= {f"{b}-rows": {"privacy.bounds": b, "n": 700} for b in BOUNDS} | VARIANTS
        for case, changes in (cases | (SCENARIOS if name == "scenario" else {})).items():
            plan = base.with_changes(changes)
            yield f"{name}-{mechanism}-{case}", f"{written(plan.run())}\n{to_link(plan)}"
        for unknown in ("epsilon", "n", "effect"):
            term = "x1" if name == "scenario" else "educ"
            asked = printed(base, "solve", "--for", unknown, "--term", term, "--json")
            yield f"{name}-{mechanism}-solve-{unknown}", asked
        yield f"{name}-{mechanism}-run", printed(base, "run") + printed(base, "run", "--csv")
        yield f"{name}-{mechanism}-report", printed(base, "report", "-o", "report.html")
        for case in ("dp-range", "local", "asymptotic"):
            advice = printed(base.with_changes(cases[case]), "advise", "--json")
            yield f"{name}-{mechanism}-advice-{case}", advice
        if name == "small-file":
            yield f"{name}-{mechanism}-against", printed(base, "run", "--against", "all.csv")


def statistics() -> Iterator[tuple[str, str]]:
    for (name, statistic), noise in itertools.product(STATISTICS.items(), MECHANISMS):
        if noise == "mos" and name != "quantile":
            continue
        privacy = {"mechanism": "exponential" if noise == "mos" else noise}
        base = {"kind": "statistic", "privacy": privacy, "simulation": {"runs": 2000}}
        described = {key: value for key, value in statistic.items() if key != "group"}
        for shape in ("lognormal", "normal", "uniform", "binary"):
            moments = {"mean": 0.3} if shape == "binary" else {"group_gap": 2000}
            plan = plan_of(
                base | {"statistic": described, "distribution": {"shape": shape, **moments}}
            )
            yield f"statistic-{name}-{noise}-{shape}", written(plan.run())
        column = {} if name == "count" else {"column": "exp(lwage)"}
        for treat_as in ("sample", "population"):
            data = {"file": "wages.csv", "treat_as": treat_as}
            plan = plan_of(base | {"statistic": statistic | column, "data": data, "n": 500_000})
            yield f"statistic-{name}-{noise}-{treat_as}", written(plan.run())


def projects() -> Iterator[tuple[str, str]]:
    regression = POPULATIONS["small-file"] | {"kind": "regression", "simulation": {"runs": 200}}
    mean = {"kind": "statistic", "data": {"file": "wages.csv"}, "statistic": {"column": "lwage"}}
    items = [
        {"name": name, "plan": regression | {"privacy": privacy}}
        for name, privacy in {
            "laplace": {"bounds": "dp-adaptive"},
            "gaussian": {"mechanism": "gaussian"},
            "mos": {"mechanism": "mos"},
        }.items()
    ]
    items.append({"name": "mean", "plan": mean | {"privacy": {"mechanism": "gaussian"}}})
    items.append({"name": "table", "table": {"cells": 30}})
    for split, chosen in (
        ("even", items),
        ("target", items[:2] + items[3:]),
        ("weight", items[:1]),
    ):
        plan = plan_of(
            {"kind": "project", "budget": {"epsilon": 60, "split": split}, "items": chosen}
        )
        plan = Workbench().rehearse(plan, [item["name"] for item in chosen[::2]])
        yield f"project-{split}", f"{written(plan.run())}\n{plan.to_toml()}"
        yield f"project-{split}-report", printed(plan, "report", "-o", "report.html")
        yield f"project-{split}-against", printed(plan, "run", "--against", "all.csv")


def studies() -> Iterator[tuple[str, str]]:
    few = {"simulation": {"runs": 40}}
    sweep = {"mechanism": MECHANISMS, "epsilon": [1, 10], "bounds": ["dp-range", "public"]}
    for name, values in POPULATIONS.items():
        plan = plan_of({"kind": "study", "base": values | few | {"n": 3000}, "sweep": sweep})
        yield f"study-{name}", written(run_study(plan, plugins=[AdaSSP, Flaky], workers=1))
    for name in ("paper", "slides"):
        result = run_study(StudyPlan.from_dict({"builtin": name, "base": few}), workers=1)
        yield f"study-{name}", f"{written(result)}\n{result.comparisons.to_csv()}"


def others() -> Iterator[tuple[str, str]]:
    for path in sorted(EXAMPLES.glob("*.toml")):
        yield f"example-{path.stem}", printed(path, "run") + printed(path, "run", "--csv")
    for name in ("cell-suppression", "crosstab"):
        yield f"example-{name}-audit", printed(EXAMPLES / f"{name}.toml", "run", "--audit")
    for name, changes in (
        ("count-noise", {"model": "fay-herriot"}),
        ("table-value", {"rule": "least-error"}),
        ("cell-suppression", {"cost": "count"}),
    ):
        plan = dpplan.Plan.load(EXAMPLES / f"{name}.toml").with_changes(changes)
        yield f"example-{name}-changed", written(plan.run())
    for index, values in enumerate(REFUSED):
        try:
            plan_of(values)
        except dpplan.InputError as error:
            yield f"refused-{index}", str(error)


def main(folder: Path, parts: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["DPPLAN_CACHE_DIR"] = scratch
        wages = causaldata.close_college.load_pandas().data
        wages.to_csv("all.csv", index=False)
        small = wages.sample(500, random_state=0).to_csv(index=False)
        Path("wages.csv").write_text(f"A sample of the table of Card (1995)\n{small}")
        for part in (regressions, statistics, projects, studies, others):
            if not parts or part.__name__ in parts:
                for name, text in part():
                    (folder / f"{name}.txt").write_text(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
