import threading

import numpy as np
import pandas as pd
import pytest

from dpplan import InputError
from dpplan.study import Estimates, run_study
from tests.study.helpers import NoisyOLS, PlainOLS, built_in, small_study, study


def run(plugin, plan=None):
    result = run_study(plan or small_study(), plugins=[plugin], workers=1)
    return result, result.summary.query("mechanism != 'laplace'")


def test_ols_as_a_plugin_loses_nothing():
    result, own = run(PlainOLS)
    assert own["ess"].tolist() == pytest.approx([1500] * 12)
    assert own["ci_ratio"].tolist() == pytest.approx([1] * 12)
    assert own["bias"].tolist() == pytest.approx([0] * 12, abs=1e-12)
    assert own["coverage"].tolist() == own["ols_coverage"].tolist()
    assert set(own["verdict"]) == {"passes"}
    for panel in result.exhibits[0].panels:
        assert [series.name for series in panel.chart.series] == ["Laplace", "PlainOLS"]


def test_a_plugin_gets_the_rows_engines_samples():
    result, own = run(PlainOLS, small_study({"engine": ["rows"], "snr": [0.005]}))
    laplace = result.summary.query("mechanism == 'laplace'")
    for column in ("ols_coverage", "ols_power"):
        assert own[column].tolist() == laplace[column].tolist()


@pytest.mark.parametrize("bounds", ["public", "dp-range", "dp-adaptive", "local", "group"])
def test_a_plugin_gets_rows_within_its_bounds_and_the_cells_budget(bounds):
    class Inspector(PlainOLS):
        def fit(self, x, y, bounds, budget, rng):
            assert x.shape == (3000, 6)
            assert (x[:, 0] == 1).all()
            assert ((bounds.x_lower <= x) & (x <= bounds.x_upper)).all()
            assert bounds.y_lower <= y.min() <= y.max() <= bounds.y_upper
            assert budget == (2, 1e-7, 0.9)
            return super().fit(x, y, bounds, budget, rng)

    base = {"n": 3000, "privacy": {"epsilon": 2, "confidence": 0.9}}
    _, own = run(Inspector, study({"bounds": [bounds]}, runs=20, base=base))
    assert set(own["failed"]) == {0}
    assert set(own["total_epsilon"]) == {3 if bounds.startswith("dp") else 2}


def test_a_plugin_that_spoils_its_arguments_or_keeps_state_affects_no_other_cell():
    class Vandal(PlainOLS):
        calls = 0

        def fit(self, x, y, bounds, budget, rng):
            self.calls += 1
            answer = super().fit(x, y * self.calls, bounds, budget, rng)
            x[:], y[:], bounds.x_lower[:] = 0, 0, 0
            return answer

    _, together = run(Vandal)
    _, alone = run(Vandal, small_study({"epsilon": [50]}))
    assert together.query("epsilon == 50")["bias"].tolist() == alone["bias"].tolist()


def raises(answer):
    raise ZeroDivisionError("no\nluck")


def exits(answer):
    raise SystemExit(3)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (raises, "raised ZeroDivisionError (no luck) at line"),
        (exits, "raised SystemExit"),
        (lambda answer: answer._replace(estimate=answer.estimate * np.nan), "returned NaN"),
        (lambda answer: answer._replace(high=answer.high + np.inf), "returned NaN or infinity"),
        (lambda answer: answer._replace(low=answer.high, high=answer.low), "above its high"),
        (lambda answer: answer._replace(low=answer.high), "no width"),
        (lambda answer: answer._replace(se=answer.low - answer.high), "negative standard error"),
        (lambda answer: Estimates(*(part[1:] for part in answer)), "with 6 numbers in each"),
        (lambda answer: answer._replace(low=None), "didn't return Estimates"),
        (lambda answer: None, "didn't return Estimates"),
        (lambda answer: "text", "didn't return Estimates"),
    ],
)
def test_failed_runs_are_counted_and_explained(spoil, cause):
    class Flaky(PlainOLS):
        calls = 0

        def fit(self, *arguments):
            self.calls += 1
            answer = super().fit(*arguments)
            return answer if self.calls % 4 else spoil(answer)

    result, own = run(Flaky)
    assert set(own["failed"]) == {0.25}
    assert own["ess"].tolist() == pytest.approx([1500] * 12)
    assert (own["meets_all"] <= 0.75).all()
    assert result.warnings[0].startswith('The plug-in "Flaky" failed in 20 of 80 runs.')
    assert cause in result.warnings[0]
    assert set(result.summary.query("mechanism == 'laplace'")["failed"]) == {0}


def test_nan_for_one_term_fails_that_term_alone():
    class Partial(PlainOLS):
        def fit(self, *arguments):
            answer = super().fit(*arguments)
            answer.estimate[-1] = np.nan
            return answer

    _, own = run(Partial)
    assert own["failed"].tolist() == [0, 0, 0, 0, 0, 1] * 2


def test_a_plugin_that_always_fails_still_gets_its_report(tmp_path):
    class Broken:
        def fit(self, x, y):
            pass

    plan = small_study(charts=[{"y": "ci_ratio", "x": "epsilon", "lines": "mechanism"}])
    result = run_study(plan, plugins=[Broken], workers=1, output=tmp_path)
    own = pd.read_csv(tmp_path / "summary.csv").query("mechanism == 'Broken'")
    assert set(own["verdict"]) == {"intervals invalid"}
    assert own["ess"].isna().all()
    assert own["cause"].str.contains("TypeError").all()
    assert "failed in 80 of 80 runs" in result.describe()
    assert "failed in 80 of 80 runs" in (tmp_path / "report.html").read_text(encoding="utf-8")


def named(name, **attributes):
    mechanism = PlainOLS()
    vars(mechanism).update(name=name, **attributes)
    return mechanism


@pytest.mark.parametrize(
    ("plugins", "cause"),
    [
        ([object()], "needs a method fit"),
        ([named("Laplace")], "a name of its own"),
        ([PlainOLS, PlainOLS()], "Two plug-ins are named"),
        ([named("locked", lock=threading.Lock())], "must be picklable"),
    ],
)
def test_what_isnt_a_plugin_is_refused(plugins, cause):
    with pytest.raises(InputError, match=cause):
        run_study(small_study(), plugins=plugins)


def test_too_many_rows_for_a_plugin_are_refused():
    with pytest.raises(InputError, match='n = 100,000,000 is too large for the plug-in "Plain'):
        run(PlainOLS, study({"n": [100, 1e8]}))


def test_a_plugin_joins_a_published_chart_and_leaves_its_comparisons_alone():
    plan = built_in("slides", "epsilon", runs=20)
    (plain,), (joined,) = run_study(plan, workers=1).exhibits, run(NoisyOLS, plan)[0].exhibits
    assert joined.comparison_table().equals(plain.comparison_table())
    assert [series.name for series in joined.panels[0].chart.series] == ["Gaussian", "NoisyOLS"]


def test_a_plugin_sits_out_the_largest_sizes_of_a_built_in_study(monkeypatch):
    monkeypatch.setattr("dpplan.sampling.rows_engine.MAX_VALUES_A_RUN", 7 * 3000)
    result, own = run(PlainOLS, built_in("paper", "any-n", runs=20))
    assert set(own["n"]) == {1000, 3000}
    assert result.summary["n"].max() == 1e8
    assert "16 cells of plug-ins were left out" in " ".join(result.warnings)
