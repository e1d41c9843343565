"""The interface of a mechanism. All that dpplan knows of one, it asks of its class."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from pydantic import ConfigDict, Field

from dpplan.display.formatting import exact, exact_percent, number, three_figures
from dpplan.plan.base import Section
from dpplan.plan.fields import Confidence, Delta, Epsilon, Interval, MosFraction, Named
from dpplan.plan.remedy import Cause, Remedy
from dpplan.population.base import Population
from dpplan.population.estimator import Estimator
from dpplan.population.model_facts import ModelFacts
from dpplan.population.structure import Feature
from dpplan.privacy.bounds.rules import BOUNDS_RULES, NO_BOUNDS, BoundsName, BoundsRule
from dpplan.privacy.composition import Cost, unit_in_words
from dpplan.privacy.margins import normal_multiplier
from dpplan.regression.estimators.least_squares import LeastSquares
from dpplan.regression.mechanisms.release import Release, Releaser, SampledRuns
from dpplan.sampling.probe import Probe
from dpplan.sampling.samples import SampleSpec
from dpplan.support.progress import Progress
from dpplan.support.types import Floats

PUBLIC_ONLY = "Private only if the limits are chosen without looking at the confidential data."
COUNT_THE_NOISE = Remedy(
    "Use bootstrap intervals",
    "operator",
    {"privacy.interval": "bootstrap"},
    "They count the privacy noise, which asymptotic intervals leave out.",
)


def errors_in_words(model: ModelFacts) -> str:
    return f'errors clustered by "{model.cluster}"' if model.cluster else f"{model.errors} errors"


class Assumption(NamedTuple):
    """A key of a mechanism that is the user's word on their file, and no setting of the server."""

    key: str  # of a share
    name: str  # as in "the verdict depends on ..."
    tried: tuple[float, ...]  # the values at which the verdict is also shown
    remark: str  # on when it matters


class Mechanism(Section):
    """A plan's [privacy] section. Its key `mechanism` chooses the subclass.

    Saved plans hold the keys below whatever their mechanism. A subclass may add keys of its own,
    each with a default. A key's title and description label its box on the dashboard, and a title
    that ends in (%) is of a share. Values for other mechanisms' keys wait as pydantic's extras, so
    that a plan can switch back and forth.
    """

    model_config = ConfigDict(extra="allow")

    mechanism: str
    epsilon: Epsilon = Field(5.0, title="ε for the regression")
    delta: Delta = Field(1e-7, title="δ")
    calibration: Literal["range", "tight"] = Field(
        "range", description="Range is the paper's. Tight gives the same guarantee with less noise."
    )
    bounds: BoundsName = "dp-range"
    bounds_epsilon: Epsilon = Field(1.0, title="ε for bounds")
    interval: Literal["bootstrap", "asymptotic"] = Field(
        "bootstrap",
        title="Intervals",
        description="Bootstrap intervals count the privacy noise. Asymptotic ones leave it out.",
    )
    confidence: Confidence = Field(0.95, title="Confidence level (%)")
    mos_fraction: MosFraction = Field(0.01, title="Rows sampled for sensitivity (%)")
    limits: Named[Interval] = {}

    label: ClassVar[str]
    takes_bounds: ClassVar[bool] = True
    options: ClassVar[tuple[str, ...]] = ()  # which it reads of calibration, interval and so on
    can_fit: ClassVar[tuple[type[Estimator], ...]] = (LeastSquares,)
    allows: ClassVar[frozenset[Feature]] = frozenset()  # with any, it has a `releaser`
    is_unbiased: ClassVar[bool] = False  # but for clipping, so that no miss is blamed on a bias
    only_classical_errors: ClassVar[bool] = False  # whichever kind the model asks for
    only_group_errors: ClassVar[bool] = False  # likewise. It then needs a `releaser` for OLS too
    favours_focus: ClassVar[bool] = False  # so that its answers depend on the plan's focus
    most_coverage_loss: ClassVar[float] = 0.05  # beyond which its intervals are invalid
    noise_decay: ClassVar[float] = 1.0  # with ε to spare, its noise falls as this power of ε
    repairs_sums: ClassVar[bool] = True  # or else a run that the noise swamps gives no answer
    assumption: ClassVar[Assumption | None] = None
    flaw: ClassVar[str] = ""  # why it is not formally private, if it isn't
    status: ClassVar[str] = ""  # said wherever it is judged, if no server runs it
    fallbacks: ClassVar[Mapping[str, str]] = {}  # then, others to plan for, and why each matters
    advantage: ClassVar[str] = ""  # with one, the advice offers it in place of other mechanisms
    references: ClassVar[Mapping[str, str]] = {}  # each in full, by the words that cite it
    noises_p_values: ClassVar[bool] = False  # if so, it does once its key `noisy_errors` is set

    # What every mechanism defines.

    @abstractmethod
    def release(self, runs: SampledRuns, progress: Progress) -> Release:
        """Each run's private answer. Its noise comes from `Stream.NOISE`, at the spec's seed."""

    @abstractmethod
    def cost(self, epsilon: float, delta: float) -> Cost:
        """What a project is charged for a release at this budget, besides its bounds."""

    @abstractmethod
    def describe_release(self) -> str:
        """Its sentences in a report's methods."""

    # What a mechanism may redefine.

    @property
    def probe(self) -> Probe | None:
        """What it needs of each sample, besides the sums of products."""
        return None

    @property
    def gives_covariances(self) -> bool:
        """Without them, a sum of terms has no standard error, and there is no joint test."""
        return True

    @property
    def long_label(self) -> str:
        return self.label

    def releaser(self, population: Population, spec: SampleSpec) -> Releaser:
        """For the rows engine, on a model beyond OLS. `release` must match it."""
        raise NotImplementedError

    def rehearser(self, population: Population, spec: SampleSpec) -> Releaser:
        """For rows that the user gives. `population` is then the public file, and no more."""
        return self.releaser(population, spec)

    def describe_model(self, model: ModelFacts) -> str:
        """Sentences on what a model beyond OLS adds to its release."""
        return ""

    def describe_intervals(self) -> str:
        """To follow "The intervals"."""
        return "leave out the privacy noise" if self.ignores_noise else "count the privacy noise"

    def why_runs_fail(self, failing: str, n: int) -> Cause:
        """`failing` starts the sentence, by saying how many do."""
        return Cause("failed", "runs fail", f"{failing}: it has nothing to fit.", "Raise n or ε.")

    def why_biased(self, missing: str, shift: float) -> Cause:
        """`missing` starts the sentence, by saying how often the intervals cover."""
        reason = f"{missing}: the mechanism shifts the estimate by {number(shift, 2)}."
        return Cause("biased", "the mechanism's bias", reason, "Change its settings, or ε.")

    def why_too_narrow(self, missing: str) -> Cause:
        """Likewise, where no bias or bound is to blame."""
        reason = f"{missing}: the noise is too large for the way they are computed."
        return Cause("undercovers", "intervals too narrow", reason, "Raise ε or n.")

    def remedies(self) -> Iterator[Remedy]:
        """What the server's operator could change in it, for the same total ε."""
        if self.takes_bounds:
            yield self.adaptive_bounds()
        if self.ignores_noise:
            yield COUNT_THE_NOISE

    # What follows from those.

    @classmethod
    def name(cls) -> str:
        return str(cls.model_fields["mechanism"].default)

    @classmethod
    def own_keys(cls) -> list[str]:
        return [key for key in cls.model_fields if key not in Mechanism.model_fields]

    @classmethod
    def own_settings(cls) -> list[str]:
        """Of its own keys, those that are the server's."""
        return [key for key in cls.own_keys() if not (cls.assumption and key == cls.assumption.key)]

    @classmethod
    def can_release(cls, estimator: type[Estimator], features: Iterable[Feature] = ()) -> bool:
        return estimator in cls.can_fit and cls.allows.issuperset(features)

    @classmethod
    def fallbacks_for(
        cls, estimator: type[Estimator], features: Collection[Feature] = ()
    ) -> dict[str, str]:
        """Those that can release this model."""
        return {
            name: words
            for name, words in cls.fallbacks.items()
            if MECHANISMS[name].can_release(estimator, features)
        }

    @staticmethod
    def keys_of_variants() -> dict[str, type["Mechanism"]]:
        """The keys that only some mechanisms have, each with one that has it."""
        return {key: kind for kind in MECHANISMS.values() for key in kind.own_keys()}

    @classmethod
    def title_of(cls, key: str) -> str:
        return cls.model_fields[key].title or key.replace("_", " ").capitalize()

    @property
    def is_built_in(self) -> bool:
        return type(self).__module__.startswith("dpplan.")

    @property
    def bounds_rule(self) -> BoundsRule:
        return BOUNDS_RULES[self.bounds] if self.takes_bounds else NO_BOUNDS

    @property
    def pays_for_bounds(self) -> bool:
        return self.bounds_rule.quantiles is not None

    @property
    def uses_limits(self) -> bool:
        return self.bounds_rule.is_public

    @property
    def caps_units(self) -> bool:
        """Whether a unit counts for only so many rows. That cap is one of the bounds."""
        return self.takes_bounds

    @property
    def assumed(self) -> str:
        """As in "the faithfulness of the synthetic file is 70%". Empty with no assumption."""
        if self.assumption is None:
            return ""
        return f"{self.assumption.name} is {exact_percent(getattr(self, self.assumption.key))}"

    @property
    def uses_delta(self) -> bool:
        return self.cost(self.epsilon, self.delta).precision > 0

    @property
    def ignores_noise(self) -> bool:
        """Whether its intervals are computed as if there were none."""
        return "interval" in self.options and self.interval == "asymptotic"

    @property
    def keys_in_use(self) -> list[str]:
        depending = {
            "delta": self.uses_delta,
            "bounds": self.takes_bounds,
            "bounds_epsilon": self.pays_for_bounds,
            "limits": self.uses_limits,
        }
        used = [key for key, is_used in depending.items() if is_used]
        return ["mechanism", "epsilon", "confidence", *used, *self.options, *self.own_keys()]

    @property
    def epsilon_for_bounds(self) -> float:
        return self.bounds_epsilon if self.pays_for_bounds else 0.0

    @property
    def total_epsilon(self) -> float:
        return self.epsilon + self.epsilon_for_bounds

    @property
    def budget_line(self) -> str:
        """The total ε with its parts, as in "5 + 1 for bounds = 6"."""
        line = number(self.total_epsilon, 4)
        if self.pays_for_bounds:
            bounds = number(self.bounds_epsilon, 4)
            line = f"{number(self.epsilon, 4)} + {bounds} for bounds = {line}"
        return f"{line}, with δ = {self.delta:g}" if self.uses_delta else line

    @property
    def warning(self) -> str:
        """Why it gives no formal guarantee, or nothing."""
        flaw = self.flaw
        if not flaw and self.bounds_rule.range_of_samples:
            flaw = f"{self.bounds} bounds are read off the confidential data."
        return flaw and f"Not formally private: {flaw}"

    @property
    def is_formally_private(self) -> bool:
        return not self.warning

    @property
    def guarantee(self) -> str:
        if not self.is_formally_private:
            return "None: this release is not formally private"
        name = "(ε, δ)" if self.uses_delta else "ε"
        return f"{name}-differential privacy, for adding or removing one record"

    def unit_of(self, model: ModelFacts) -> str:
        """The column of the unit that its release protects, or empty for the row."""
        return model.unit if Feature.UNIT in self.allows else ""

    def as_compared(self, model: ModelFacts) -> ModelFacts:
        """The fit without privacy that it is judged against: see `Structure.with_group_errors`."""
        if not self.only_group_errors or model.has_large_clusters:
            return model
        errors = "clustered" if model.group else "robust"
        return replace(model, errors=errors, cluster=model.group)

    def benchmark(self, model: ModelFacts) -> str:
        """That fit's name, as in "OLS with robust errors". Errors as typed go without saying."""
        compared = self.as_compared(model)
        return model.name if compared == model else f"{model.name} with {errors_in_words(compared)}"

    def guarantee_for(self, unit: str) -> str:
        """`unit` is the column that names the privacy unit, or empty for the row."""
        return self.guarantee.replace("one record", unit_in_words(unit)) if unit else self.guarantee

    # Parts for a subclass to build with.

    def normal_release(self, estimate: Floats, sampling_se: Floats, sd: Floats) -> Release:
        """For an estimate that is about normal. `sd` counts both sampling and the noise."""
        se = sampling_se if self.ignores_noise else sd
        return Release.symmetric(estimate, se, normal_multiplier(self.confidence) * se, sd)

    def describe_clipping(self) -> str:
        """A sentence without its full stop."""
        clipping = f"Numeric variables were first clipped to {self.bounds_rule.words}"
        if not self.pays_for_bounds:
            return clipping
        further, total = exact(self.bounds_epsilon), exact(self.total_epsilon)
        return f"{clipping}, at a further ε of {further} (a total of {total})"

    def with_bounds(self, bounds: str, bounds_epsilon: float = 0.0) -> dict[str, Any]:
        """Changes to a plan that keep its total ε."""
        changes = {
            "privacy.bounds": bounds,
            "privacy.epsilon": float(f"{self.total_epsilon - bounds_epsilon:.12g}"),
        }
        return changes | ({"privacy.bounds_epsilon": bounds_epsilon} if bounds_epsilon else {})

    def adaptive_bounds(self) -> Remedy:
        # The paper spends 1 on bounds, about a fifth of its total.
        spent = self.epsilon_for_bounds or min(1.0, three_figures(self.total_epsilon / 5))
        how = "Adaptive bounds rarely escape, cope with ties, and clip less as n grows."
        return Remedy(
            "Use adaptive bounds", "operator", self.with_bounds("dp-adaptive", spent), how
        )


MECHANISMS: dict[str, type[Mechanism]] = {}
M = TypeVar("M", bound=Mechanism)


def register(mechanism: type[M]) -> type[M]:
    """Lets plans name this class, by the default of its key `mechanism`."""
    if missing := sorted(mechanism.__abstractmethods__):
        raise TypeError(f"{mechanism.__name__} must define {', '.join(missing)}.")
    if mechanism.model_fields["mechanism"].is_required() or not hasattr(mechanism, "label"):
        raise TypeError(f'{mechanism.__name__} needs a label, and mechanism: str = "its-name".')
    known = MECHANISMS.get(mechanism.name(), mechanism)
    # A notebook may define the same class again.
    if (known.__module__, known.__qualname__) != (mechanism.__module__, mechanism.__qualname__):
        raise TypeError(f'The name "{mechanism.name()}" is taken by {known.__name__}.')
    for key, other in Mechanism.keys_of_variants().items():
        shared = (base for base in mechanism.__mro__ if issubclass(other, base))
        is_inherited = any(key in getattr(base, "model_fields", ()) for base in shared)
        if key in mechanism.model_fields and other is not known and not is_inherited:
            raise TypeError(f'The key "{key}" is taken by {other.__name__}.')
    MECHANISMS[mechanism.name()] = mechanism
    return mechanism
