import re
from functools import partial
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from dpplan import InputError
from dpplan.stewardship.variance import sampler
from dpplan.stewardship.variance.areas import prepare
from dpplan.stewardship.variance.chain import Areas
from dpplan.stewardship.variance.example import discrete_gaussian, post_process, simulated_counts
from dpplan.stewardship.variance.initial import deciles, initial_variances
from dpplan.stewardship.variance.modes import log_likelihood
from dpplan.stewardship.variance.plan import VariancePlan

COUNTS = simulated_counts(120)


def fit(areas, mean="published ~ survey", **options):
    return VariancePlan(mean=mean, **options).run(data=areas)


talks_fit = partial(fit, model="fay-herriot")


@pytest.fixture(scope="module")
def example():
    return VariancePlan(model="fay-herriot").run()


@pytest.mark.slow
def test_matches_jags_on_the_milk_data():
    path = distribution("samplics").locate_file("samplics/datasets/data/expenditure_on_milk.csv")
    milk = pd.read_csv(path)
    log_n = np.log(milk["samp_size"])
    milk = milk.assign(area=milk["small_area"], d=milk["samp_size"] - 1, z=log_n - log_n.mean())
    result = fit(
        milk,
        "direct_est ~ factor(major_area)",
        variance="I(std_error^2) ~ z",
        sampler={"draws": 2500},
    )
    assert result.model == "fay-herriot"
    jags = pd.read_csv(Path(__file__).with_name("milk_joint_model.csv"), comment="#")
    areas, parameters = result.summary, result.parameters
    means = np.concatenate([areas["estimate"], areas["variance"], parameters["mean"]])
    sds = np.concatenate([areas["sd"], areas["variance_sd"], parameters["sd"]])
    contrasts = [87, 88, 89]  # JAGS has a mean for each major area, and not a first and contrasts
    means[contrasts] += means[86]

    draws = parameters["effective_draws"].min()
    error = np.hypot(jags["mcse"], jags["sd"] / np.sqrt(draws))
    assert (abs(means - jags["mean"]) / error).max() < 4
    # The error of a standard deviation, for tails as heavy as φ²'s (a kurtosis of about 7).
    assert abs(sds / jags["sd"] - 1).drop(contrasts).max() < 4 * np.sqrt(6 / (4 * draws))


@pytest.mark.parametrize(("degrees", "level"), [(2, 0.95), (30, 0.8)])
@pytest.mark.slow
def test_intervals_cover_on_data_from_the_model(degrees, level):
    rng, count = np.random.default_rng(degrees), 2000
    x, z = rng.normal(size=(2, count))
    theta = 5 + 2 * x + rng.normal(0, 1.5, count)
    variance = np.exp(0.5 + 0.7 * z + rng.normal(0, 0.8, count))
    areas = pd.DataFrame({"y": rng.normal(theta, np.sqrt(variance)), "x": x, "z": z, "d": degrees})
    areas["s2"] = variance * rng.chisquare(degrees, count) / degrees
    result = fit(areas, "y ~ x", variance="s2 ~ z", confidence=level, sampler={"draws": 500})

    found = result.summary
    covered = (found["lower"] < theta) & (theta < found["upper"])
    # Twice the binomial variance, since all the intervals share one estimate of φ².
    assert abs(covered.mean() - level) < 3 * np.sqrt(2 * level * (1 - level) / count)
    ratios = variance / found["variance"]
    assert abs(ratios.mean() - 1) < 4 * ratios.std() * np.sqrt(2 / count)
    truth = [5, 2, 0.5, 0.7, 1.5**2, 0.8**2]
    assert (abs(result.parameters["mean"] - truth) < 3.5 * result.parameters["sd"]).all()


def test_the_example_is_judged_against_its_reference_counts(example):
    counts, areas = simulated_counts(), example.summary
    assert example.simulated and "simulated" in example.describe()
    first = areas["decile"] == 1
    errors = (counts["published"] - counts["reference"])[first]
    assert example.by_decile["rmse_published"][0] == pytest.approx(np.sqrt((errors**2).mean()))
    covered = counts["reference"].between(areas["lower"], areas["upper"]).mean()
    assert example.overall["coverage"] == covered == pytest.approx(0.92, abs=0.01)
    assert (example.by_decile["rmse_model"] < example.by_decile["rmse_published"]).all()
    # The noise that was put in: a variance of 0.5 a block, less what post-processing takes.
    assert areas["variance"].mean() == pytest.approx(0.5 * counts["blocks"].mean(), rel=0.15)


def test_the_areas_download_holds_no_reference_count(example):
    assert list(example.summary.columns[:4]) == ["area", "estimate", "sd", "variance"]
    assert not {"reference", "demonstration"} & set(example.summary.columns)
    assert example.summary["area"][0] == "01000001" and example.summary["lower"].min() == 0


def test_reference_counts_in_the_first_column_are_not_taken_for_codes():
    areas = COUNTS.drop(columns=["area", "state", "reference"])
    areas.insert(0, "reference", np.arange(120) + 500)
    prepared = prepare(areas, VariancePlan(mean="published ~ 1"))
    assert prepared.table["area"].tolist() == [str(row) for row in range(1, 121)]


def test_initial_variances_by_hand():
    population = np.tile(np.arange(20.0), 2)
    reference = np.tile([10.0, 0.0], 20)
    errors = np.repeat([1, 2], 20) * np.tile([3, -1], 20)
    found = initial_variances(reference + errors, reference, population, np.repeat([0, 1], 20))
    assert found["decile"].tolist() == [*np.repeat(np.arange(1, 11), 2)] * 2
    assert found["s2"].tolist() == [5] * 20 + [20] * 20
    assert found["mape"].tolist() == pytest.approx([0.3] * 20 + [0.6] * 20)
    assert set(found["d"]) == {1}


def test_deciles_ignore_the_order_of_rows():
    rng = np.random.default_rng(0)
    population, states = rng.poisson(3, 500).astype(float), rng.integers(0, 9, 500)
    order = rng.permutation(500)
    assert (deciles(population, states)[order] == deciles(population[order], states[order])).all()


def test_the_examples_releases_keep_state_totals():
    totals = simulated_counts().groupby("state")[["published", "demonstration", "reference"]].sum()
    assert (totals.nunique(axis=1) == 1).all() and COUNTS["published"].min() == 0


def mostly_zeros(seed, count=300):
    rng = np.random.default_rng(seed)
    truth = rng.poisson(np.where(rng.random(count) < 0.1, rng.gamma(1, 30, count), 0.02))
    areas = pd.DataFrame({"state": np.arange(count) // 30, "reference": truth})
    for name in ("published", "demonstration"):
        noisy = (truth + discrete_gaussian(0.3, count, rng)).astype(float)
        areas[name] = post_process(noisy, truth.sum(), rng)
    return areas.assign(population=rng.random(count), survey=2 * rng.binomial(truth, 0.5))


@pytest.mark.slow
def test_small_groups_of_zeros_give_one_answer_from_any_seed(monkeypatch):
    weighed, log_mass = [], sampler.log_mass
    monkeypatch.setattr(sampler, "log_mass", lambda *a: weighed.append(m := log_mass(*a)) or m)
    first, second = (
        talks_fit(mostly_zeros(0), sampler={"seed": seed, "draws": 500}) for seed in (0, 1)
    )
    assert np.ptp(weighed) > 50, "this posterior should have a second, negligible mode"
    assert first.summary["floored"].sum() > 100
    assert np.isfinite(first.summary[["estimate", "sd", "variance", "upper"]]).all(axis=None)
    gap = abs(first.parameters["mean"] - second.parameters["mean"]) / first.parameters["sd"]
    assert gap.max() < 4 * np.sqrt(2 / sampler.MIN_EFFECTIVE_DRAWS)
    cautions = " ".join(first.cautions)
    assert "Keep the published counts" in cautions and "intervals hold the reference" in cautions


def test_counts_that_are_all_zero_work_with_the_default_formulas():
    result = talks_fit(COUNTS.assign(published=0, demonstration=0, reference=0), "published ~ 1")
    assert result.summary["floored"].all() and result.summary["estimate"].max() < 0.01
    assert any("fitted to the release that gave" in caution for caution in result.cautions)


def test_the_likelihood_that_weighs_modes_matches_quadrature():
    y, s2, d = np.array([[0.2, 9.0, -1.0], [0.5, 0.3, 2.0], [0.0, 3.0, 40.0]])
    areas = Areas(y, s2, d, np.ones((3, 1)), np.ones((3, 1)))

    def exact(beta, delta, phi2, tau2):
        def density(log, i):
            variance = np.exp(log)
            of_s2 = stats.gamma.pdf(s2[i], d[i] / 2, scale=2 * variance / d[i]) if d[i] else 1
            of_y = stats.norm.pdf(y[i], beta[0], np.sqrt(variance + phi2))
            return of_y * of_s2 * stats.norm.pdf(log, delta[0], np.sqrt(tau2))

        logs = np.linspace(-15, 15, 6001)
        return sum(np.log(integrate.simpson(density(logs, i), x=logs)) for i in range(3))

    one, other = ([0.0], [0.0], 0.01, 2.0), ([1.0], [-1.0], 4.0, 0.05)
    change = log_likelihood(areas, *one) - log_likelihood(areas, *other)
    assert change == pytest.approx(exact(*one) - exact(*other), abs=1e-3)


def test_mixture_quantiles_invert_the_distribution():
    rng = np.random.default_rng(0)
    centres, sds = rng.normal(size=(50, 200)), rng.lognormal(-1, 1, (50, 200))
    points = sampler.mixture_quantile(centres, sds, 0.975)
    assert stats.norm.cdf(points, centres, sds).mean(axis=0) == pytest.approx(0.975, abs=1e-3)


@pytest.mark.slow
def test_short_chains_run_longer_and_repeat_exactly():
    shares = []
    plan = VariancePlan(model="fay-herriot", mean="published ~ survey", sampler={"draws": 200})
    result = plan.run(data=COUNTS, progress=shares.append)
    assert re.search("4 chains of (400|800|1,600) draws converged", result.describe())
    assert result.parameters["effective_draws"].min() >= 400
    assert result.parameters["rhat"].max() < 1.01
    assert shares == sorted(shares) and len(shares) > 100 and shares[-1] <= 1
    pd.testing.assert_frame_equal(plan.run(data=COUNTS).summary, result.summary)


def test_chains_that_never_converge_are_refused():
    plan = VariancePlan(model="fay-herriot", sampler={"draws": 100, "chains": 2})
    with pytest.raises(InputError, match="had not converged after 800 draws"):
        plan.run(data=simulated_counts(600))


@pytest.mark.parametrize(
    ("areas", "options", "cause"),
    [
        (COUNTS.iloc[[0, *range(99)]], {}, 'code "01000001" is repeated, in rows 1 and 2'),
        (
            COUNTS.assign(twice=2 * COUNTS["survey"]),
            {"mean": "published ~ survey + twice"},
            'mean formula.*"twice" is collinear with "survey"',
        ),
        (COUNTS, {"variance": "s2 ~ blocks + I(2*blocks)"}, "variance formula.*collinear"),
        (COUNTS.head(6), {}, "too few areas.*at least 7"),
        (COUNTS.drop(columns="demonstration"), {}, 'need either the columns "demonstration"'),
        (COUNTS.assign(survey=COUNTS["survey"].where(COUNTS.index != 4)), {}, "empty.*row 5"),
        (COUNTS.assign(published="many"), {}, '"published" is not a number'),
        (COUNTS.assign(s2=-1.0), {}, "negative variance"),
        (COUNTS, {"mean": "published ~ log(survey)"}, "log"),
        (COUNTS, {"mean": "published"}, "outcome ~ covariates"),
        (COUNTS, {"mean": "publishd ~ 1"}, 'Did you mean "published"'),
        (COUNTS, {"mean": "published ~ survy"}, 'Did you mean "survey"'),
        (COUNTS, {"mean": "published ~ log(published + 1)"}, "on both sides"),
        (COUNTS, {"mean": "sqrt(published) ~ 1"}, "count itself on the left"),
        (COUNTS, {"variance": "log(s2) ~ 1"}, "variance itself on the left"),
        (COUNTS, {"mean": "published ~ reference"}, "would give it away"),
        (COUNTS.assign(reference=0.5), {"model": "counts"}, "counts that are whole numbers"),
        (COUNTS.assign(published=1e20 * COUNTS["published"]), {}, "in the same units"),
    ],
)
def test_refusals_name_the_cause(areas, options, cause):
    with pytest.raises(InputError, match=cause):
        fit(areas, **options)


@pytest.mark.parametrize("name", ["STATEFP", "statefp20", "State FIPS", "STUSAB", "STATEA"])
def test_the_state_is_found_under_its_usual_names(name):
    areas, plan = simulated_counts(600), VariancePlan(mean="published ~ survey")
    renamed = prepare(areas.rename(columns={"state": name}), plan)
    pd.testing.assert_frame_equal(renamed.table, prepare(areas, plan).table)
    assert renamed.deciles == "Population decile within the state"


def test_the_chart_says_what_the_deciles_are_of():
    result = fit(COUNTS.drop(columns=["state", "population"]))
    assert "Decile of the reference count over all areas" in result.describe()
    assert "Decile of the reference count over all areas" in repr(result.chart())
