"""The findings of Williams, Barrientos, Snoke and Bowen (2024 paper, 2026 talk), on small grids."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm, skewnorm

from dpplan.study import run_study
from dpplan.study.pooling import pooled
from dpplan.study.published.beyond import added_variance_ratios, break_even_epsilon
from tests.study.helpers import built_in, study

pytestmark = pytest.mark.slow

RUNS = 400
COVERAGE_ERROR = np.sqrt(0.95 * 0.05 / RUNS)


def figures(metric, sweep, **options):
    """One row for each swept value, and one column a term."""
    plan = study(sweep, runs=RUNS, **options)
    summary = run_study(plan, workers=1).summary
    return summary.pivot(index=plan.dimensions, columns="term", values=metric)


def shown(name, exhibit, runs=1000):
    return run_study(built_in(name, exhibit, runs=runs), workers=1).exhibits[0]


def test_bootstrap_intervals_cover_and_asymptotic_ones_dont():
    coverage = figures("coverage", {"interval": ["bootstrap", "asymptotic"], "epsilon": [0.5, 1]})
    assert (abs(coverage.loc["bootstrap"] - 0.95) < 4 * COVERAGE_ERROR).all(axis=None)
    assert (coverage.loc["asymptotic"] < 0.8).all(axis=None)


def test_dp_range_beats_local_which_beats_group():
    sweep = {"bounds": ["dp-range", "local", "group"]}
    ess = figures("ess", sweep, base={"scenario": {"snr": 3}})
    assert (ess.loc["dp-range"] > 1.1 * ess.loc["local"]).all()
    assert (ess.loc["local"] > 1.1 * ess.loc["group"]).all()
    # The paper: the intercept's ESS drops by about a third, and that of x1 by a half.
    drops = 1 - ess.loc["dp-range", ["Intercept", "x1"]] / 100_000
    assert drops.tolist() == pytest.approx([1 / 3, 1 / 2], abs=0.1)


def test_imbalance_and_collinearity_cut_ess_while_skew_and_heteroscedasticity_barely_do():
    cases = {
        "baseline": {},
        "rare": {"share_d": 0.01},
        "common": {"share_d": 0.99},
        "collinear": {"correlation": 0.9},
        "skewed": {"skew": 50},
        "uneven": {"heteroscedasticity": 2},
    }
    ess = figures("ess", {}, cases=cases)
    kept = ess / ess.loc["baseline"]
    assert kept.loc["rare", "x5"] < 0.3
    assert (kept.loc["common", ["Intercept", "x5"]] < 0.3).all()
    assert (kept.loc["collinear", ["x1", "x2"]] < 0.5).all()
    assert (abs(kept.loc[["rare", "common"], ["x1", "x2"]] - 1) < 0.1).all(axis=None)
    assert (abs(kept.loc[["skewed", "uneven"]] - 1) < 0.1).all(axis=None)


def test_an_omitted_correlated_variable_destroys_coverage():
    base = {"scenario": {"snr": 0.01, "omit_x2": True}}
    coverage = figures("coverage", {"correlation": [0, 0.5, 0.9]}, base=base)["x1"]
    assert coverage[0] == pytest.approx(0.95, abs=4 * COVERAGE_ERROR)
    assert coverage[[0.5, 0.9]].tolist() == [0, 0]


def gaussian_over_laplace(epsilon, delta, sums=19):
    """The ratio of the noises' variances, from Balle and Wang (2018), Theorem 8."""

    def excess(sd):
        near, far = 0.5 / sd - epsilon * sd, -0.5 / sd - epsilon * sd
        return norm.cdf(near) - np.exp(epsilon) * norm.cdf(far) - delta

    return sums * brentq(excess, 0.01, 100) ** 2 / (2 * (sums / epsilon) ** 2)


def test_gaussian_beats_laplace_only_below_a_break_even_epsilon():
    ratios = added_variance_ratios(shown("slides", "gaussian-or-laplace", RUNS).table)
    for row in ratios.itertuples():
        assert row.ratio == pytest.approx(gaussian_over_laplace(row.epsilon, row.delta), rel=0.03)
        assert (row.ratio < 1) == (row.epsilon < break_even_epsilon(row.delta))
    assert 10 < break_even_epsilon(1e-7) < 20  # so the talk, which stops at 10, is right


def test_the_talks_table_of_ess_and_interval_lengths():
    ours = {
        metric: [each.ours.value for each in table.comparisons if each.metric == metric]
        for table in [shown("slides", "epsilon")]
        for metric in ("ess", "ci_ratio")
    }
    assert ours["ess"] == pytest.approx([16_483, 41_856, 93_107, 97_743, 100_257], rel=0.05)
    assert ours["ci_ratio"] == pytest.approx([2.61, 1.61, 1.05, 1.02, 1.00], rel=0.08)


def test_every_figure_from_the_authors_code_is_matched_within_four_percent():
    comparisons = shown("paper", "authors-code", RUNS).comparisons
    assert len(comparisons) == 48
    for each in comparisons:
        assert each.ours.value == pytest.approx(each.published, rel=0.04), each.setting


def test_tables_1_and_2():
    result = run_study(built_in("paper", "table-1", "table-2"), workers=1)
    by_metric = dict(list(result.comparisons.groupby("metric")))
    assert (by_metric["relative_bias"]["ours"].abs() < 0.01).all()
    assert by_metric["coverage"]["ours"].between(0.93, 0.965).all()
    assert result.comparisons["agrees"].tolist() == [True] * 20


def test_a_figure_that_we_miss_is_marked_and_named():
    table = shown("slides", "epsilon", RUNS)
    wrong = table.exhibit.show(table.table.assign(ess=table.table["ess"] * 0.9))
    ours = wrong.comparison_table().query("Source == 'Ours'")
    assert ours["ESS"].str.endswith("✗").all()
    assert not ours["CI ratio"].str.endswith("✗").any()
    assert wrong.tone == "caution"
    assert "We differ on: ESS (ε = 0.5)" in wrong.headline


def test_a_pooled_figures_error_is_its_spread_over_seeds():
    """Terms and cells err together, so treating them as independent would understate it."""
    seeds = 40
    sweep = {"seed": list(range(seeds)), "epsilon": [5, 10, 20]}
    table = run_study(
        study(sweep, runs=110, base={"privacy": {"bounds": "local"}}), workers=1
    ).table
    for metric in ("coverage", "relative_bias"):
        values, errors = np.transpose([pooled(rows, metric) for _, rows in table.groupby("seed")])
        typical = np.sqrt(np.mean(errors**2))
        assert values.std(ddof=1) == pytest.approx(typical, rel=3.5 / np.sqrt(2 * seeds))


def test_figure_1_draws_the_standardised_skew_normal():
    curves = shown("paper", "figure-1", 20).panels[1].chart.series
    for skew, curve in zip([0, 1, 3, 50], curves, strict=True):
        shape = skewnorm(skew)
        assert curve.y == pytest.approx(
            shape.std() * shape.pdf(shape.mean() + shape.std() * curve.x)
        )


@pytest.mark.parametrize("name", ["paper", "slides"])
def test_every_exhibit_has_words_and_charts_whose_points_lead_to_cells(name):
    result = run_study(built_in(name, runs=20), workers=1)
    if name == "paper":
        published = [f"table-{i}" for i in range(1, 5)] + [f"figure-{i}" for i in range(1, 13)]
        assert [each.exhibit.name for each in result.exhibits][:16] == published
    assert "take the comparisons as rough" in result.warnings[0]
    for each in result.exhibits:
        assert each.headline
        assert each.panels
        for panel in each.panels:
            for series, sources in zip(panel.chart.series, panel.sources, strict=False):
                assert len(sources) == len(series.x)
                assert all(sources)
