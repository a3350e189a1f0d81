"""The power study: how often each method rejects, and how often it does with nothing to find."""

import json
import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from lightning_rdiv import config
from lightning_rdiv.benchmarks.source import Pair, Source, digest
from lightning_rdiv.errors import InputError, require_choice, require_positive
from lightning_rdiv.experiments.study import Study
from lightning_rdiv.hypotheses.base import Hypothesis
from lightning_rdiv.jobs.question import choose_method, pose
from lightning_rdiv.methods.base import Method, Outcome, Question
from lightning_rdiv.methods.trainable import TrainableMethod
from lightning_rdiv.results.power import (
    OVER_ALPHA,
    cell_frame,
    cell_name,
    methods_over_alpha,
    variant_name,
)
from lightning_rdiv.results.study import (
    Cell,
    CellResult,
    Curve,
    Record,
    Task,
    curves_over,
    side_by_side,
)
from lightning_rdiv.runtime import live
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.seeding import derive, stream
from lightning_rdiv.settings import CompareSettings, check_level
from lightning_rdiv.stats.proportions import exact_interval, standard_error
from lightning_rdiv.stats.pvalues import p_value

TESTS_PER_TASK = 25
REPEATS_PER_TASK = 10  # for a learned method, whose networks then train together
MEASURES = ("statistic", "risk_p", "risk_q", "divergence")


@dataclass
class Contender:
    """A method as the study runs it."""

    settings: CompareSettings
    alpha: float  # of the headline; `settings` has the largest
    tests: int
    null_tests: int
    reserves: bool  # Rows are set aside for training, so that all methods draw from the same rest.
    learns_from: str  # "split" or "extra" rows, or "nothing"

    @property
    def trains_apart(self) -> bool:
        return self.learns_from == "extra"


@dataclass
class PowerStudy(Study):
    """Each cell is a variant of the data, a size and a method, with `repeats` × `tests` tests.

    `options` holds each method's own keys, and may give it another `hypothesis`, `folds`, `tests`,
    `null_tests`, `permutations` or `refit`. With `name` among them, the entry in `methods` is just
    a label. `refit` makes `rdiv` fit anew for each permutation. Without `sizes`, the data chooses
    its own.
    """

    data: Any = "blob"
    variants: list[Any] = field(default_factory=list)
    sizes: list[int] = field(default_factory=lambda: [100])
    methods: list[str] = field(default_factory=lambda: ["rdiv", "rdiv-fuse"])
    options: dict[str, Any] = field(default_factory=dict)
    hypothesis: Any = None
    budget: str = "split"
    repeats: int = 10
    tests: int = 100
    permutations: int = 99
    alphas: list[float] = field(default_factory=lambda: [0.05])
    null_tests: int | None = field(default=None, kw_only=True)
    target_power: float = field(default=0.8, kw_only=True)
    refit: bool = field(default=False, kw_only=True)

    headline_keys = ("power", "false_alarms", "seconds_per_test", "divergence")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("budget", self.budget, ("split", "extra"))
        for key in ("sizes", "methods", "alphas"):
            values = getattr(self, key)
            if not (values or key == "sizes") or len(set(values)) < len(values):
                raise InputError(f"{key} needs at least one entry, and none twice.")
        require_positive(repeats=self.repeats, tests=self.tests, sizes=min(self.sizes or [1]))
        if not 0 < self.target_power < 1:
            raise InputError(f"target_power must lie between 0 and 1, not {self.target_power}.")
        self._fingerprints: dict[str, str] = {}  # by variant, once `prepare` has seen the data

    def prepare(self, engine: Engine) -> str:
        contenders = {label: self._contender(label) for label in {*self.methods, *self.options}}
        if self.refit and not any(contenders[label].settings.refit for label in self.methods):
            raise InputError("refit is about the method rdiv, which is not among methods.")
        if self.search.of_method is not None:
            require_choice("search.of_method", self.search.of_method, self.methods)
        for variant in self.variants or [{}]:
            source, rng = self._source(variant), stream(self.seed, "check")
            self._fingerprints[variant_name(variant)] = source.prepare(engine)
            largest = max(self._sizes(source))
            if self.budget == "extra":
                source = source.reserve(largest, rng)[1]
            _check_draws(source, largest, [source.draw(largest, rng, n) for n in (False, True)])
        return "-".join(self._fingerprints.values())

    def cells(self, folder: Path) -> list[Cell]:
        contenders = {label: self._contender(label) for label in self.methods}
        cells = []
        for variant in self.variants or [{}]:
            source = self._source(variant)
            where = variant_name(variant, " ")
            for size, (label, contender) in product(self._sizes(source), contenders.items()):
                name = cell_name(label, size, variant)
                # The method plays no part in the draws.
                seeds = [derive(self.seed, where, size, repeat) for repeat in range(self.repeats)]
                run = partial(_run_tests, source, size, contender, seeds)
                tasks = [
                    Task(f"{name}/{repeats.start}/{tests.start}", partial(run, repeats, tests))
                    for repeats, tests in self._shares(contender)
                ]
                params = {"method": label, "n": size, "variant": variant, "budget": self.budget}
                params["learns_from"] = contender.learns_from
                params["fingerprint"] = self._fingerprints.get(variant_name(variant))
                cells.append(Cell(name, params, tasks, self._summarise))
        return cells

    def _shares(self, contender: Contender) -> Iterator[tuple[range, ...]]:
        """The repeats and the tests of each task."""
        together = contender.trains_apart
        return product(
            _cut(self.repeats, REPEATS_PER_TASK if together else 1),
            _cut(contender.tests, contender.tests if together else TESTS_PER_TASK),
        )

    def headline(self, results: list[CellResult]) -> dict[str, float]:
        """Means over the cells, or over those of `search.of_method`."""
        own = [each for each in results if self.search.of_method in (None, each.params["method"])]
        if not own:
            return {}
        cells = cell_frame([asdict(replace(each, table=[])) for each in own])
        means = {key: float(cells[key].mean()) for key in self.headline_keys if key in cells}
        invalid = methods_over_alpha(cells, self.alphas[0])
        return means | ({OVER_ALPHA: len(invalid)} if invalid else {})

    def curves(self, results: list[CellResult]) -> dict[str, Curve]:
        """Over the sizes, or over the variants if those are the values of one number."""
        if (key := self._varied_key(results)) is not None:
            return curves_over(key, [(each.params["variant"][key], each) for each in results])
        curves: dict[str, Curve] = {}
        for result in results:
            for name, value in result.by_method.items():
                name = "/".join([name, *map(str, result.params["variant"].values())])
                curves.setdefault(name, []).append((result.params["n"], value))
        return curves | side_by_side("n", curves)

    def _varied_key(self, results: list[CellResult]) -> str | None:
        keys = {tuple(variant) for variant in self.variants}
        values = [value for variant in self.variants for value in variant.values()]
        numbers = len(keys) == 1 and len(values) == len(self.variants) > 1
        numbers = numbers and all(type(value) in (int, float) for value in values)
        one_size = len({result.params["n"] for result in results}) == 1
        return keys.pop()[0] if numbers and one_size else None

    def _source(self, variant: Any) -> Source:
        if not isinstance(variant, dict):
            raise InputError("Each of variants must give keys of the data, as in {dim: 5}.")
        spec = config.overlay({"data": self.data}, {"data": variant})["data"]
        return config.build("data", spec)[0]

    def _sizes(self, source: Source) -> list[int]:
        if not (sizes := self.sizes or source.usual_sizes()):
            raise InputError("sizes needs at least one entry for this data.")
        return sizes

    def _contender(self, label: str) -> Contender:
        options = {"name": label, **self.options.get(label, {})}
        tests, folds = options.pop("tests", self.tests), options.pop("folds", None)
        permutations = options.pop("permutations", self.permutations)
        hypothesis = options.pop("hypothesis", self.hypothesis)
        null_tests = options.pop("null_tests", self.null_tests)
        refit = options.pop("refit", self.refit and options["name"] == "rdiv")
        require_positive(tests=tests, null_tests=null_tests)
        for alpha in self.alphas:
            check_level(alpha, permutations)
        settings = CompareSettings(
            method=options,
            alpha=max(self.alphas),
            permutations=permutations,
            folds=folds,
            refit=refit,
            **self.run_settings(),
        )
        method = choose_method(settings)[0]
        if method.uses_hypothesis and hypothesis is not None:
            config.build("hypothesis", hypothesis)
            settings.hypothesis = hypothesis
        extra = self.budget == "extra"
        null_tests = min(null_tests or tests, tests)
        budget = "split" if hasattr(method, "train_share") else "nothing"
        budget = self.budget if isinstance(method, TrainableMethod) else budget
        return Contender(settings, self.alphas[0], tests, null_tests, extra, budget)

    def _summarise(self, records: list[Record]) -> CellResult:
        rows = [row for record in records for row in record["tests"]]
        table = pd.DataFrame(rows)
        metrics = {
            "tests": (~table["null"]).sum(),
            "null_tests": table["null"].sum(),
            "seconds_per_test": table["seconds"][~table["null"]].mean(),
        }
        for alpha, (name, null) in product(self.alphas, (("power", False), ("false_alarms", True))):
            tests = table[table["null"] == null]
            rate = rejection_rate(
                tests["p_value"] <= alpha, tests["repeat"], tests["shared_model"].any()
            )
            names = [f"{name}_at_{alpha:g}", *([name] if alpha == self.alphas[0] else [])]
            metrics |= {f"{key}{suffix}": value for key in names for suffix, value in rate.items()}
        for prefix, null in (("", False), ("null_", True)):
            for key in table.columns.intersection(MEASURES):
                values = table[key][table["null"] == null].astype(float)
                metrics |= {
                    f"{prefix}{key}": values.mean(),
                    f"{prefix}{key}_sd": values.std(ddof=int(len(values) > 1)),
                }
        metrics = {key: float(value) for key, value in metrics.items() if math.isfinite(value)}
        return CellResult(metrics=metrics, table=rows, components=records[0].get("components", {}))


def rejection_rate(rejected: pd.Series, repeat: pd.Series, shared_model: bool) -> dict[str, float]:
    """The rate, its standard error and 95% interval, by metric suffix.

    Tests that share a trained model are not independent, so the spread between repeats counts.
    """
    rate, count = float(rejected.mean()), float(len(rejected))
    error = standard_error(rate, count)
    between = float(rejected.groupby(repeat).mean().sem()) if shared_model else math.nan
    if between > error:
        count, error = count * (error / between) ** 2, between
    low, high = exact_interval(rate, count)
    return {"": rate, "_se": error, "_low": low, "_high": high}


def _check_draws(source: Source, size: int, pairs: list[Pair]) -> None:
    """A table would state the wrong n, or count one test many times."""
    first, second = (p[0] if isinstance(p, tuple) else p for p, _ in pairs)
    if not isinstance(first, np.ndarray | Tensor | pd.DataFrame):
        return
    name = type(source).__name__
    if len(first) != size and not source.compare_keys().get("group"):
        raise InputError(f"{name} gave {len(first):,} rows of p, where n is {size:,}.")
    if digest(first) == digest(second):
        raise InputError(f"{name} gave the same rows twice. Draw from the rng that is passed in.")


def _cut(count: int, step: int) -> list[range]:
    return [range(start, min(start + step, count)) for start in range(0, count, step)]


def _run_tests(
    source: Source, size: int, contender: Contender, seeds: list[int], repeats: range, tests: range
) -> Record:
    settings = replace(contender.settings, **source.compare_keys())
    method, engine = choose_method(settings)[0], Engine.of(settings)
    started = time.perf_counter()
    methods, sources, lessons = dict.fromkeys(repeats, method), dict.fromkeys(repeats, source), {}
    scales_itself = isinstance(method, TrainableMethod) and method.scales_rows
    scale = not (contender.trains_apart and scales_itself)
    for repeat in repeats if contender.reserves else ():
        pair, sources[repeat] = source.reserve(size, stream(seeds[repeat], "reserve"))
        if contender.trains_apart:
            own = replace(settings, seed=seeds[repeat])
            lessons[repeat] = pose(*pair, method, own, engine, scale)
    if lessons:
        assert isinstance(method, TrainableMethod)
        methods = dict(zip(repeats, method.trained_on_each([*lessons.values()]), strict=True))
    training_seconds = (time.perf_counter() - started) / (len(repeats) * len(tests))

    rows = []
    for repeat, test, null in product(repeats, tests, (False, True)):
        if null and test >= contender.null_tests:
            continue
        p, q = sources[repeat].draw(size, stream(seeds[repeat], test, null), null)
        started = time.perf_counter()
        own = replace(settings, seed=derive(seeds[repeat], test, null, "test"))
        question = pose(p, q, method, own, engine, scale, lessons.get(repeat) if scale else None)
        question.give_up_above = settings.alpha
        outcome = methods[repeat].run(question)
        censored = question.gave_up(outcome)
        value = p_value(outcome.statistics, settings.permutations) if censored else outcome.p_value
        live.tally("false_alarms" if null else "power", value <= contender.alpha)
        rows.append(
            {
                "repeat": repeat,
                "test": test,
                "null": null,
                "p_value": value,
                "censored": censored,
                **_measures(outcome, question),
                "shared_model": contender.trains_apart,
                "seconds": time.perf_counter() - started + training_seconds,
            }
        )
    return {"tests": rows, "components": _components(method, question)}


def _measures(outcome: Outcome, question: Question) -> Record:
    measures = {"statistic": float(outcome.statistics[0])}
    if outcome.losses is not None:
        p, q = (float(outcome.losses[side].mean()) for side in (~question.in_q, question.in_q))
        measures |= {"risk_p": p, "risk_q": q, "divergence": abs(q - p)}
    return {key: value if math.isfinite(value) else None for key, value in measures.items()}


def _components(method: Method, question: Question) -> Record:
    """What ran, with every default filled in. The data may have chosen the hypothesis."""
    options = {entry.name: getattr(method, entry.name) for entry in fields(method)}
    options |= {"class": type(method).__name__, "refit": question.settings.refit}
    components = {"options": options}
    if method.uses_hypothesis:
        hypothesis = question.hypothesis
        assert isinstance(hypothesis, Hypothesis)
        components["hypothesis"] = {"class": type(hypothesis).__name__, **hypothesis.hparams}
    return json.loads(json.dumps(components, default=str))
