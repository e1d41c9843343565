"""The model for counts, on counts that it didn't generate, and its parts against other sources."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import integrate, stats

from benchmarks.count_cases import TUNING
from dpplan import InputError
from dpplan.cli import main
from dpplan.stewardship.variance.areas import prepare
from dpplan.stewardship.variance.chain import Areas
from dpplan.stewardship.variance.counts.expected import expected_counts
from dpplan.stewardship.variance.counts.given_noise import given_noise
from dpplan.stewardship.variance.counts.intervals import Bands, Cutoffs
from dpplan.stewardship.variance.counts.learnt_noise import learn_noise
from dpplan.stewardship.variance.counts.noise import AreaNoise, NoiseCurve, Rounding
from dpplan.stewardship.variance.example import simulated_counts
from dpplan.stewardship.variance.plan import VariancePlan
from dpplan.support.progress import silent

ALL = slice(None)
COUNTS = simulated_counts(300)
SPARSE = TUNING["lognormal, 40% zeros | growing | survey + population"].draw(0, 400)


def fit(areas, mean="published ~ survey", **options):
    return VariancePlan(mean=mean, **options).run(data=areas)


def rmse(figures, truth):
    return np.sqrt(np.mean((figures - truth) ** 2))


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("lognormal, dense | growing | survey + population", 0.95),
        ("lognormal, dense | growing | useless", 1.02),
        ("lognormal, 40% zeros | growing | survey + population", 0.9),
        ("lognormal, 40% zeros | growing | useless", 1.02),
        ("lognormal, 90% zeros | growing | survey + population", 0.9),
        ("lognormal, 90% zeros | growing | useless", 1.02),
        ("negative binomial, 90% zeros | exact_totals | useless", 1.02),
        ("zero-inflated, 50% zeros | geometric | earlier + population", 0.9),
        ("clustered, 85% zeros | detailed_cells | earlier + population", 0.9),
        ("zero-inflated, 90% zeros | detailed_cells | useless", 1.02),
        ("Pareto, 10% zeros | uneven | log(population)", 1.02),
        ("zero-inflated, dense | laplace | useless", 1.02),
    ],
)
@pytest.mark.slow
def test_estimates_are_no_worse_and_cover_the_largest_areas(name, most):
    case = TUNING[name]
    areas = case.draw(200)
    found, truth = fit(areas, case.mean).summary, areas["reference"]
    assert rmse(found["estimate"], truth) < most * rmse(areas["published"], truth)
    covered = truth.between(found["lower"], found["upper"])
    assert covered.mean() >= 0.92
    # For 125 areas, 88% is 3.6 standard errors under 95%.
    for size in ("reference", "published", "population"):
        assert covered[areas[size].nlargest(125).index].mean() >= 0.88
    assert found["estimate"].between(found["lower"], found["upper"]).all()


@pytest.mark.parametrize(
    ("name", "among"),
    [
        ("segregated, 50% zeros | randomised | survey + population", "largest"),
        ("segregated, dense | swapped | survey + population", "overall"),
    ],
)
@pytest.mark.slow
def test_a_bias_that_follows_the_count_or_the_population_is_corrected(name, among):
    case = TUNING[name]
    result = fit(case.draw(200), case.mean)
    errors = getattr(result, among)
    assert errors["rmse_model"] < 0.5 * errors["rmse_published"]
    assert result.overall["coverage"] >= 0.92 and result.largest["coverage"] >= 0.88


def test_it_comes_close_to_the_posterior_of_one_who_knows_the_truth():
    rng, count, sd = np.random.default_rng(0), 3000, 3
    means = rng.lognormal(1, 1, count)
    truth = rng.negative_binomial(3, 3 / (3 + means))
    published, demonstration = np.maximum(np.rint(rng.normal(truth, sd, (2, count))), 0)
    areas = {"published": published, "demonstration": demonstration, "reference": truth}
    found = fit(pd.DataFrame(areas | {"survey": means})).summary

    counts = np.arange(600)[:, None]
    below = np.where(published > 0, stats.norm.cdf(published - 0.5, counts, sd), 0)
    exact = stats.nbinom.pmf(counts, 3, 3 / (3 + means))
    exact *= stats.norm.cdf(published + 0.5, counts, sd) - below
    exact /= exact.sum(axis=0)
    mean = (exact * counts).sum(axis=0)
    exact_sd = np.sqrt((exact * (counts - mean) ** 2).sum(axis=0).mean())
    # Its expected error, against the least that is possible.
    assert np.hypot(rmse(found["estimate"], mean), exact_sd) < 1.05 * exact_sd
    # A scale from this many errors, a fifth of them cut off, is good to about 1.6%.
    assert rmse(found["sd"], 0) == pytest.approx(exact_sd, rel=0.06)
    assert found["variance"].mean() == pytest.approx(rmse(demonstration, truth) ** 2, rel=0.05)
    assert (found["upper"] - found["lower"]).mean() < 0.8 * 2 * 1.96 * sd


def test_a_release_that_withholds_small_counts():
    case = TUNING["segregated, 50% zeros | thresholded | 1"]
    areas = case.draw(300)
    result = fit(areas, case.mean)
    assert result.overall["rmse_model"] < result.overall["rmse_published"]
    assert result.overall["coverage"] >= 0.92 and result.largest["coverage"] >= 0.88
    # Squared errors have a coefficient of variation of about 3, so their mean is good to 6%.
    assert result.overall["noise_sd"] ** 2 == pytest.approx(
        result.overall["rmse_published"] ** 2, rel=0.2
    )


@pytest.mark.parametrize("count", [0.0, 3.0, 9.0, 30.0])
def test_the_noise_under_a_threshold_matches_a_sum_over_every_figure(count):
    noise = AreaNoise(Rounding(1, True, 9), np.log([4.0]), np.zeros(1), 0.1, 2)
    figures, counts = np.r_[0, np.arange(10.0, 200)], np.full((1, 1), count)
    ends = np.maximum(figures, 9) + 0.5
    below = 0.9 * stats.norm.cdf(ends, count, 4) + 0.1 * stats.norm.cdf(ends, count, 8)
    chances = np.diff(below, prepend=0)
    assert np.exp(noise.log_likelihood(ALL, counts, figures)[:, 0]) == pytest.approx(
        chances, abs=1e-9
    )
    exact = chances @ (figures - count) ** 2
    assert noise.mean_square(ALL, counts).item() == pytest.approx(exact, abs=1 / 12, rel=0.01)


@pytest.mark.parametrize(
    ("column", "code"), [("published", -666666666), ("demonstration", -999), ("reference", 99999)]
)
def test_a_code_for_missing_is_refused(column, code):
    areas = COUNTS.copy()
    areas.loc[:4, column] = code
    with pytest.raises(InputError, match=f"The {column} figure is {code} .* there are 5"):
        fit(areas)


def test_a_real_count_that_looks_like_a_code_is_kept():
    areas = COUNTS.copy()
    areas.loc[0, ["published", "demonstration", "reference"]] = 9999, 10003, 10001
    found = fit(areas).summary
    assert found["lower"][0] <= 10001 <= found["upper"][0]
    assert not np.signbit(found["lower"]).any()


def test_the_cautions_are_shown_beside_the_csv(tmp_path, capsys):
    COUNTS.assign(published=COUNTS["demonstration"]).to_csv(tmp_path / "areas.csv", index=False)
    (tmp_path / "plan.toml").write_text('kind = "variance"\nfile = "areas.csv"')
    main(["run", str(tmp_path / "plan.toml"), "--csv"])
    printed = capsys.readouterr()
    assert printed.out.startswith("area,") and "flatters" in printed.err


@pytest.mark.parametrize("clipped", [False, True])
@pytest.mark.parametrize(("step", "scale"), [(1, 0.2), (1, 1.5), (1, 12), (5, 2), (0.002, 1)])
def test_the_noise_matches_a_sum_over_every_published_figure(step, scale, clipped):
    biases = NoiseCurve(np.array([0.0, 3.0]), scale * np.array([0.5, -0.25]))
    noise = AreaNoise(Rounding(step, clipped), np.log([scale]), np.zeros(1), 0.1, 3, bias=biases)
    figures = step * np.arange(-int(30 * scale / step), int((50 + 30 * scale) / step))
    figures = figures[figures >= 0] if clipped else figures
    for count, bias in ((0, 0.5), (1, 0.25), (7, -0.25), (41, -0.25)):
        below = sum(
            share * stats.norm.cdf(figures + step / 2, count + bias * scale, width * scale)
            for share, width in ((0.9, 1), (0.1, 3))
        )
        chances, counts = np.diff(below, prepend=0), np.full((1, 1), float(count))
        found = noise.log_likelihood(ALL, counts, figures)[:, 0]
        assert np.exp(found) == pytest.approx(chances, abs=1e-9)
        exact = chances @ (figures - count) ** 2
        assert noise.mean_square(ALL, counts).item() == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize(
    ("figures", "step", "clipped"),
    [(5.0 * np.arange(20), 5, True), ([0.0, 4.0, 8.0], 1, True), ([-1.0, 2.5], 0.002, False)],
)
def test_the_rounding_is_read_from_the_figures(figures, step, clipped):
    assert Rounding.of(np.array(figures), 1.0) == Rounding(step, clipped)


def test_the_noise_that_was_put_in_is_found_again():
    rng, count = np.random.default_rng(0), 6000
    truth, z = np.floor(rng.lognormal(2, 1.5, count)), rng.normal(size=count)
    groups = rng.integers(0, 20, count)
    own = 0.3 * z + rng.normal(0, 0.3, 20)[groups]
    scale = np.exp(own) * 2 * (1 + truth) ** 0.25
    released = np.maximum(np.rint(rng.normal(truth - 1, scale)), 0)
    terms = np.column_stack([np.ones(count), z])
    noise, parameters = learn_noise(released, truth, released, terms, ("1", "z"), groups, silent)
    assert abs(parameters["mean"][1] - 0.6) < 3.5 * parameters["sd"][1] < 0.1
    bias, found = (each[:, 0] for each in noise.bias_and_scale(ALL, truth[:, None]))
    found *= np.sqrt(1 + noise.wide_share * (noise.wide_ratio**2 - 1))
    # A group's 300 areas give its log scale to about 0.045.
    assert rmse(np.log(found), np.log(scale)) < 0.08
    assert np.median(bias) == pytest.approx(-1, abs=0.2)


def test_given_variances_are_shrunk_nearly_as_the_exact_posterior_shrinks_them():
    rng, count, degrees = np.random.default_rng(0), 4000, 8
    s2 = rng.lognormal(1, 0.5, count) * rng.chisquare(degrees, count) / degrees
    ones = np.ones((count, 1))
    areas = Areas(np.full(count, -0.5), s2, np.full(count, float(degrees)), ones, ones)
    found = given_noise(areas, ("1",))[0].mean_square(ALL, ones)[:, 0]
    variances = np.geomspace(0.05, 100, 800)[:, None]
    density = stats.lognorm.pdf(variances, 0.5, scale=np.e)
    density = density * stats.gamma.pdf(s2, degrees / 2, scale=2 * variances / degrees)
    top, total = (integrate.simpson(density * w, x=variances[:, 0], axis=0) for w in (variances, 1))
    assert np.median(abs(found / (top / total) - 1)) < 0.05


def test_the_expected_counts_match_statsmodels_and_leave_each_area_out():
    rng, count = np.random.default_rng(0), 200
    x = sm.add_constant(rng.normal(size=count))
    published = rng.poisson(np.exp(7 + x[:, 1])).astype(float)
    exact = AreaNoise(Rounding(1, True), np.full(count, -5.0), np.zeros(count), 0.1, 2)
    found = expected_counts(published, x, ("1", "x"), exact)

    def poisson(rows):
        return sm.GLM(published[rows], x[rows], sm.families.Poisson()).fit(cov_type="HC0")

    assert set(found.parameters["part"]) == {"log mean"}
    whole = poisson(ALL)
    assert (abs(found.parameters["mean"] - whole.params) < 0.05 * whole.bse).all()
    left_out = np.array([poisson(np.arange(count) != row).params for row in range(count)])
    jackknife = np.sqrt(((left_out - whole.params) ** 2).sum(axis=0))
    assert found.parameters["sd"].tolist() == pytest.approx(jackknife, rel=0.01)
    moves = np.exp((left_out * x).sum(axis=1)) - whole.mu
    assert rmse(found.from_others - found.counts, moves) < 0.01 * rmse(moves, 0)


@pytest.mark.parametrize("width", [1, 20])
def test_an_interval_ends_at_the_posteriors_quantiles(width):
    posterior = stats.poisson(np.array([[30.0], [70.0]]) * width**2)
    starts = np.tile(np.arange(0, 140 * width**2, width, dtype=float), (2, 1))
    bands = Bands(starts, np.diff(posterior.cdf(starts - 1)))
    ends = np.column_stack([*Cutoffs(np.zeros(0), np.array([0.025])).ends(bands)])
    assert ends == pytest.approx(posterior.ppf([0.025, 0.975]), abs=0 if width == 1 else 1)


def test_rare_large_counts_are_covered_where_plain_posterior_intervals_miss_them():
    counts, figures = np.arange(8.0), np.linspace(-12, 20, 641)
    prior = np.array([0.88, 0.05, 0.04, 0.03, 0, 0, 0, 0])
    likelihood = stats.norm.pdf(figures[:, None], counts, 2) * 0.05
    starts, joint = np.tile(np.arange(9.0), (len(figures), 1)), prior * likelihood
    bands = Bands(starts, joint / joint.sum(axis=1, keepdims=True))
    # Areas come with each published figure as often as it occurs.
    rows = np.repeat(np.arange(len(figures)), np.rint(50_000 * joint.sum(axis=1)).astype(int))

    def coverage(cutoffs):
        lower, upper = (end[:, None] for end in cutoffs.ends(bands))
        return (likelihood * ((lower <= counts) & (counts <= upper))).sum(axis=0)[:4]

    assert coverage(Cutoffs(np.zeros(0), np.array([0.025])))[3] < 0.88
    cutoffs = Cutoffs.of([Bands(starts[rows], bands.chances[rows])], 0.95)
    assert cutoffs.tops.tolist() == [0, 1, 2, 3], "each count should be a class of its own"
    assert coverage(cutoffs).min() > 0.945


def test_an_areas_own_reference_count_doesnt_reach_its_estimate():
    areas = SPARSE.drop(columns=["state", "population"])
    moved = areas.assign(
        **{name: np.roll(areas[name], 7) for name in ("reference", "demonstration")}
    )
    one, other = (fit(each).summary.iloc[:, 1:7] for each in (areas, moved))
    pd.testing.assert_frame_equal(one, other, rtol=1e-5)
    assert "another year" in fit(moved).cautions[0] and not fit(areas).cautions


@pytest.mark.parametrize("term", ["log(reference + 1)", "published", "demonstration:useless"])
def test_the_counts_themselves_are_no_covariates_of_the_noise(term):
    plain, given = (
        fit(SPARSE, variance=f"s2 ~ {each}log(population)") for each in ("", f"{term} + ")
    )
    pd.testing.assert_frame_equal(given.summary, plain.summary)
    assert f"used without {term}" in given.describe()


def test_noisier_areas_are_not_pulled_towards_the_smaller_ones():
    rng = np.random.default_rng(0)
    truth = np.ceil(rng.lognormal(7, 0.6, 1500))
    published, demonstration = np.rint(truth * rng.lognormal(0, 0.2, (2, 1500)))
    areas = {"published": published, "demonstration": demonstration, "reference": truth}
    areas["blocks"] = truth * rng.lognormal(0, 0.02, 1500)
    found = fit(pd.DataFrame(areas), "published ~ 1", variance="s2 ~ log(blocks)").summary
    assert rmse(found["estimate"], truth) < rmse(published, truth)


def test_the_order_of_rows_and_the_seed_change_nothing():
    shares = []
    first = VariancePlan().run(data=COUNTS, progress=shares.append)
    second = VariancePlan(sampler={"seed": 5}).run(data=COUNTS[::-1]).summary[::-1]
    pd.testing.assert_frame_equal(first.summary, second.reset_index(drop=True), rtol=1e-5)
    assert shares == sorted(shares) and len(shares) > 50 and shares[-1] <= 1


def test_the_example_has_the_documented_columns_and_its_largest_areas():
    result, areas = VariancePlan().run(), simulated_counts()
    assert result.model == "counts" and not result.cautions
    assert ",".join(result.summary) == (
        "area,estimate,sd,variance,variance_sd,lower,upper,published,s2,degrees,floored,state,"
        "decile,mape,rhat"
    )
    large = areas["reference"] >= areas["reference"].nlargest(60).min()
    assert result.largest["areas"] == large.sum()
    expected = rmse(result.summary["estimate"][large], areas["reference"][large])
    assert result.largest["rmse_model"] == pytest.approx(expected)
    assert "Largest 5%" in result.describe() and "R-hat" not in result.describe()


@pytest.mark.parametrize(
    "counts",
    [np.zeros(40), np.full(40, 7), np.r_[np.zeros(39), 10**9], np.arange(7), 5 * np.arange(40)],
)
def test_counts_with_no_noise_come_back_as_they_are(counts):
    areas = pd.DataFrame(dict.fromkeys(["published", "demonstration", "reference"], counts))
    found = fit(areas, "published ~ 1").summary
    assert np.isfinite(found.iloc[:, 1:7]).all(axis=None)
    assert (abs(found["estimate"] - counts) <= found["sd"]).all()
    assert ((found["lower"] <= counts) & (counts <= found["upper"])).all()


GIVEN = SPARSE.drop(columns="demonstration").assign(s2=4.0, d=30)


@pytest.mark.parametrize(
    ("areas", "model"),
    [
        (SPARSE, "counts"),
        (SPARSE.assign(published=SPARSE["published"] - 0.3), "counts"),
        (SPARSE.assign(reference=SPARSE["reference"] / 7), "fay-herriot"),
        (GIVEN, "counts"),
        (GIVEN.assign(published=GIVEN["published"] + 1), "fay-herriot"),
        (GIVEN.assign(published=GIVEN["published"] / 7), "fay-herriot"),
    ],
)
def test_the_model_is_chosen_from_the_figures(areas, model):
    assert prepare(areas, VariancePlan(mean="published ~ 1")).model == model


def test_sparse_counts_with_given_variances():
    areas = TUNING["lognormal, 90% zeros | unclipped | useless"].draw(0, 1000)
    noise = np.random.default_rng(0).normal(0, 2, 1000)
    areas = areas.assign(published=np.rint(areas["reference"] + noise), s2=4.0, d=30)
    result = fit(areas.drop(columns="demonstration"))
    assert result.overall["rmse_model"] < 0.5 * result.overall["rmse_published"]
    assert result.overall["coverage"] >= 0.92 and result.largest["coverage"] >= 0.88
    assert "Given variances can't show" in result.cautions[0]
