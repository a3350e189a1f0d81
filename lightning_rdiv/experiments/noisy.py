"""The noisy-label study: pretrain once, find the wrong labels, and retrain."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import nn

from lightning_rdiv.benchmarks.labelled import (
    HUMAN_LABELS,
    LabelledSplit,
    cifar10n_labels,
    labelled_split,
    labels_in_file,
)
from lightning_rdiv.benchmarks.source import digest
from lightning_rdiv.data.rows import MergedRows
from lightning_rdiv.errors import InputError, listing, require_choice, require_positive
from lightning_rdiv.experiments.study import Study
from lightning_rdiv.hypotheses.networks import ARCHITECTURES
from lightning_rdiv.hypotheses.predictor import labels_of
from lightning_rdiv.noisy import objectives, recipes
from lightning_rdiv.noisy.classifier import NoisyClassifier
from lightning_rdiv.noisy.fitters import NetworkFitter, network_file
from lightning_rdiv.noisy.flips import FLIPS, flip_by_instance, flip_labels, users_noise
from lightning_rdiv.noisy.named import is_word, named_function, named_model, names_code, title_of
from lightning_rdiv.noisy.recipes import Plan, Pretrained
from lightning_rdiv.noisy.rivals import ELR, CoTeaching
from lightning_rdiv.noisy.training import Training
from lightning_rdiv.notices import warning
from lightning_rdiv.results.study import Cell, CellResult, Curve, Record, Task
from lightning_rdiv.runtime import live
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.files import write_atomically
from lightning_rdiv.runtime.seeding import derive, stream

RECIPES = ("estimated", "paper", "co-teaching", "elr")
YARDSTICKS = ("drop-wrong", "true-labels")  # These alone are told the true labels.


@dataclass
class NoisyStudy(Study):
    """Each recipe trains a network for every combination of the values in its own lists."""

    dataset: Any = "cifar10"
    test_dataset: Any = None
    target: str | None = None
    rows: int | None = None
    test_rows: int | None = None
    validation_share: float = 0.0
    noises: list[Any] = field(default_factory=lambda: ["symmetric"])
    rate: float = 0.2
    recipes: list[Any] = field(default_factory=lambda: ["estimated", "paper"])
    gammas: list[float] = field(default_factory=lambda: [0.4])  # for paper
    betas: list[float] = field(default_factory=lambda: [0.3])  # for paper
    treatments: list[str] = field(default_factory=lambda: ["distil"])  # for estimated
    ramps: list[int] = field(default_factory=lambda: [10])  # for co-teaching
    strengths: list[float] = field(default_factory=lambda: [3.0])  # for elr
    memories: list[float] = field(default_factory=lambda: [0.7])  # for elr
    trials: int = 1
    training: Training = field(default_factory=Training)

    # A sweep chooses by the given labels of rows that it held out, as a user would have to.
    headline_keys = ("validation_accuracy", "accuracy", "f1")
    sweep_defaults: ClassVar[Record] = {"validation_share": 0.1}

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(
            trials=self.trials, rows=self.rows, test_rows=self.test_rows, noises=len(self.noises)
        )
        human = HUMAN_LABELS if self.dataset == "cifar10" else ()
        for noise in filter(is_word, self.noises):
            require_choice("noise", noise, ("none", *FLIPS, "instance", *human))
        for recipe in filter(is_word, self.recipes):
            require_choice("recipe", recipe, (*RECIPES, *YARDSTICKS))
        for treatment in self.treatments:
            require_choice("treatment", treatment, recipes.TREATMENTS)
        if is_word(self.training.network):
            require_choice("network", self.training.network, ARCHITECTURES)
        require_positive(
            ramps=min(self.ramps, default=None), strengths=min(self.strengths, default=None)
        )
        shares = (*self.gammas, *self.betas, *self.memories, self.rate, self.validation_share)
        if not all(0 <= share < 1 for share in shares):
            raise InputError(
                "rate, gammas, betas, memories and validation_share must be at least 0 and below 1."
            )

    def prepare(self, engine: Engine) -> str:
        split, network = self._split(), self._network(0)
        for recipe in filter(names_code, self.recipes):
            named_function(recipe)
        given = [self.given_labels(split, noise, 0) for noise in _titled(self.noises)]
        weights = [] if network is None else [w.float() for w in network.state_dict().values()]
        return digest(split.x, *given, split.test_x, split.test_y, *weights)

    def given_labels(self, split: LabelledSplit, noise: str, trial: int) -> np.ndarray:
        spec, rng = _titled(self.noises).get(noise, noise), stream(self.seed, noise, trial)
        if names_code(spec):
            return users_noise(named_function(spec), split.y, len(split.classes), self.rate, rng)
        if spec in HUMAN_LABELS:
            return cifar10n_labels(spec)[split.places]
        if spec in FLIPS:
            return flip_labels(split.y, spec, self.rate, rng)
        if spec == "instance":
            return flip_by_instance(split.x, split.y, self.rate, rng)
        return split.y if spec == "none" else labels_in_file(spec, split, self.target)

    def cells(self, folder: Path) -> list[Cell]:
        cells = []
        for noise in _titled(self.noises):
            tasks = [
                Task(
                    f"{noise}/{trial}",
                    partial(self.trial, noise, trial, folder / f"{noise}-{trial}"),
                )
                for trial in range(self.trials)
            ]
            averaged = partial(_averaged, noise)
            cells += [
                Cell(f"{noise} {name}", {"noise": noise, **run}, tasks, partial(averaged, name))
                for name, run in self._runs().items()
            ]
        return cells

    def headline(self, results: list[CellResult]) -> dict[str, float]:
        """The mean over the retrained networks, or over the plain ones if there are none.

        The rivals flag no rows, so they have no F1.
        """
        plain = [result for result in results if result.params["recipe"] == "plain"]
        others = [each for each in results if each.params["recipe"] not in ("plain", *YARDSTICKS)]
        metrics = pd.DataFrame([result.metrics for result in others or plain])
        return {key: float(metrics[key].mean()) for key in self.headline_keys if key in metrics}

    def training_data(
        self, noise: str, trial: int, engine: Engine
    ) -> tuple[MergedRows, np.ndarray]:
        """The rows with their given labels, and apart from them, the true ones."""
        split = self._split()
        given = self.given_labels(split, noise, trial)
        return _on_device(split.x, given, split, derive(self.seed, trial), engine), split.y

    def trial(self, noise: str, trial: int, folder: Path) -> Record:
        """Each fit keeps a checkpoint, so a resumed trial repeats no finished epoch."""
        engine, split = Engine.of(self, progress=self.parallel.workers == 1), self._split()
        data, true = self.training_data(noise, trial, engine)
        shuffled = stream(self.seed, "validation").permutation(len(data))
        held_out, rows = np.split(shuffled, [int(np.ceil(self.validation_share * len(data)))])
        rows, validation = np.sort(rows), data.subset(torch.as_tensor(held_out))
        given, true = labels_of(data).cpu().numpy()[rows], true[rows]
        test = _on_device(split.test_x, split.test_y, split, 0, engine)
        network = self._network(trial)

        def train(name: str, run: Record, plan: Plan) -> tuple[NoisyClassifier, Record]:
            file = folder / f"{name}.ckpt"
            seeded = data.subset(slice(None), "pretrain" if name == "plain" else "retrain")
            module = self._module(run, float(np.mean(given != true)), trial)
            fitter = NetworkFitter(
                "the network", network, seeded, self.training, engine, test, module
            )
            with live.for_cell(f"{noise} {name}"):
                model = fitter.fit(rows, plan, file)
            metrics = {
                "accuracy": model.accuracies[-1],
                "best_accuracy": max(model.accuracies),
                "train_seconds": model.seconds,
                "true_rate": np.mean(given != true),
            }
            if len(validation):
                metrics["validation_accuracy"] = model.accuracy(validation, engine)
            if network is not None and self.trainer.is_main_process:
                write_atomically(file := file.with_suffix(".pt"), network_file(model.network))
            curves = {"epoch/test_accuracy": model.accuracies, "epoch/train_loss": model.loss_curve}
            return model, {"metrics": metrics, "curves": curves, "file": str(file)}

        with engine.running():
            model, plain = train("plain", self._runs()["plain"], Plan.plain(given))
            logits = model.logits(data.subset(torch.as_tensor(rows)), engine)
            chances, estimate = logits.softmax(1).cpu().numpy(), model.estimate()
            first = Pretrained(given, chances, estimate, data.seed, engine.device)
            plain["metrics"] |= detection(estimate.suspect, given != true)
            plain["metrics"]["estimated_rate"] = estimate.rate
            plain["notices"] = _if_too_few(self.rows, len(split.y), "rows")
            plain["notices"] += _if_too_few(self.test_rows, len(split.test_y), "test_rows")
            records = {"plain": plain}
            for name, run in list(self._runs().items())[1:]:
                plan = self._plan(run, first, true)
                records[name] = train(name, run, plan)[1]
                records[name]["metrics"] |= {
                    **({} if plan.flagged is None else detection(plan.flagged, given != true)),
                    **plan.metrics,
                    "pretrained_accuracy": plain["metrics"]["accuracy"],
                }
        return records

    def _runs(self) -> dict[str, Record]:
        runs: dict[str, Record] = {"plain": {"recipe": "plain"}}
        for treatment in self.treatments if "estimated" in self.recipes else ():
            runs[f"estimated-{treatment}"] = {"recipe": "estimated", "treatment": treatment}
        for gamma, beta in product(self.gammas, self.betas) if "paper" in self.recipes else ():
            run = {"recipe": "paper", "gamma": gamma, "beta": beta}
            runs[f"paper-gamma{gamma:g}-beta{beta:g}"] = run
        for ramp in self.ramps if "co-teaching" in self.recipes else ():
            runs[f"co-teaching-ramp{ramp}"] = {"recipe": "co-teaching", "ramp": ramp}
        settings = product(self.strengths, self.memories) if "elr" in self.recipes else ()
        for strength, memory in settings:
            run = {"recipe": "elr", "strength": strength, "memory": memory}
            runs[f"elr-strength{strength:g}-memory{memory:g}"] = run
        own = list(self._own_recipes())
        if taken := [name for name in own if name in ("plain", *RECIPES, *YARDSTICKS)]:
            raise InputError(f"{listing(taken)} is one of the study's own recipes. Rename yours.")
        yardsticks = [name for name in YARDSTICKS if name in self.recipes]
        return runs | {name: {"recipe": name} for name in (*own, *yardsticks)}

    def _own_recipes(self) -> dict[str, Any]:
        return _titled([recipe for recipe in self.recipes if not is_word(recipe)])

    def _plan(self, run: Record, first: Pretrained, true: np.ndarray) -> Plan:
        match run["recipe"]:
            case "paper":
                return recipes.paper(first, run["gamma"], run["beta"], self.training.batch_size)
            case "estimated":
                return recipes.estimated(first, run["treatment"])
            case "drop-wrong":
                right = first.labels == true
                return Plan(true, right * 1.0, objectives.weighted(first.tensor(true), right))
            case "true-labels":
                return Plan.plain(true)
            case "co-teaching" | "elr":
                return Plan.plain(first.labels)
        return recipes.users(first, named_function(self._own_recipes()[run["recipe"]]))

    def _module(self, run: Record, true_rate: float, trial: int) -> Callable[..., NoisyClassifier]:
        """Co-teaching is told how many labels are wrong, as in its paper."""
        if run["recipe"] == "co-teaching":
            peer = self._network(trial, "peer")
            return partial(CoTeaching, rate=true_rate, ramp=run["ramp"], peer=peer)
        if run["recipe"] == "elr":
            return partial(ELR, strength=run["strength"], memory=run["memory"])
        return NoisyClassifier

    def _split(self) -> LabelledSplit:
        ours = is_word(self.training.network)
        sets = self.dataset, self.test_dataset
        return labelled_split(*sets, self.target, self.rows, self.test_rows, scale=ours)

    def _network(self, trial: int, role: str = "network") -> nn.Module | None:
        """The user's network, or `None` for one of ours."""
        if is_word(self.training.network):
            return None
        network = named_model(self.training.network, derive(self.seed, trial, role))
        if not isinstance(network, nn.Module):
            raise InputError(
                f"training.network must be a torch module, not {type(network).__name__}. For an "
                "estimator, use `rdiv retrain`."
            )
        return network


def _if_too_few(wanted: int | None, rows: int, key: str) -> list[str]:
    if wanted is None or wanted <= rows:
        return []
    return [f"{key} is {wanted:,}, but the data has only {rows:,}, which were all used."]


def detection(flagged: np.ndarray, wrong: np.ndarray) -> dict[str, float]:
    def share(hits: np.ndarray, among: np.ndarray) -> float:
        return float(hits[among].mean()) if among.any() else 0.0

    metrics = {
        "flagged": float(flagged.mean()),
        "clean_precision": share(~wrong, ~flagged),
        "clean_recall": share(~flagged, ~wrong),
    }
    if not wrong.any():  # With nothing to find, a 0 would read as a failure to find it.
        return metrics
    return metrics | {
        "f1": 2 * float((flagged & wrong).sum()) / int(flagged.sum() + wrong.sum()),
        "noisy_precision": share(wrong, flagged),
        "noisy_recall": share(flagged, wrong),
    }


def _titled(specs: list[Any]) -> dict[str, Any]:
    """By short names. One function with two sets of arguments is NAME and NAME-2."""
    titled: dict[str, Any] = {}
    for place, spec in enumerate(specs, 1):
        title = title_of(spec)
        titled[title if titled.get(title, spec) == spec else f"{title}-{place}"] = spec
    return titled


def _on_device(
    x: np.ndarray, y: np.ndarray, split: LabelledSplit, seed: int, engine: Engine
) -> MergedRows:
    inputs, labels = (torch.tensor(part, device=engine.device) for part in (x, y))
    return MergedRows(inputs, labels, split.classes, seed=seed)


def _averaged(noise: str, name: str, trials: list[Record]) -> CellResult:
    runs = [trial[name] for trial in trials]
    curves: dict[str, Curve] = {}
    for key in runs[0]["curves"]:
        epochs = zip(*(run["curves"][key] for run in runs), strict=False)  # Some may stop early.
        curves[key] = list(enumerate(map(fmean, epochs), 1))

    def mean(run: str) -> float:
        return float(np.mean([trial[run]["metrics"]["accuracy"] for trial in trials]))

    means = pd.DataFrame([run["metrics"] for run in runs]).mean()
    metrics = {str(key): float(value) for key, value in means.items()}
    notices = [warning("fewer_rows", text) for text in runs[0].get("notices", ())]
    if "true-labels" in trials[0] and (lost := mean("true-labels") - mean("plain")) > 0:
        metrics["won_back"] = (mean(name) - mean("plain")) / lost
    if name.startswith("estimated-") and mean(name) < mean("plain"):
        text = (
            f"With the noise {noise!r}, {name} did worse than plain training: {mean(name):.3f} "
            f"against {mean('plain'):.3f}. A network that has trained too briefly is a poor judge "
            "of the labels, and a poor teacher: try more epochs."
        )
        notices.append(warning("worse_than_plain", text))
    return CellResult(
        metrics=metrics,
        curves=curves,
        table=[
            {"trial": trial, **run["metrics"], "model": run["file"]}
            for trial, run in enumerate(runs)
        ],
        files=[runs[0]["file"]],
        notices=notices,
    )
