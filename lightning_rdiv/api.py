"""The two library calls. They print nothing, write nothing and leave global random state alone."""

from collections.abc import Iterable, Mapping
from typing import Any

from lightning_rdiv import config
from lightning_rdiv.jobs.compare import run_comparison
from lightning_rdiv.results import Audit, Comparison
from lightning_rdiv.settings import CompareSettings, DataSettings, ReadSettings, TrainerSettings

Column = str | int


def compare(
    p: Any,
    q: Any,
    method: Any = "rdiv-fuse",
    hypothesis: Any = None,
    target: Column | None = None,
    alpha: float = 0.05,
    permutations: int = 999,
    seed: int = 0,
    device: str = "auto",
    ignore: Column | Iterable[Column] = (),
    group: Column | None = None,
    folds: int | None = None,
    refit: bool = False,
    trained: bool = False,
    tolerance: float | None = None,
    *,
    keep: Column | Iterable[Column] = (),
    features: str = "pixels",
    task: str = "auto",
    loss: str = "auto",
    read: Mapping[str, Any] | None = None,
    trainer: Mapping[str, Any] | None = None,
) -> Comparison:
    """Test whether `p` and `q` come from one distribution.

    Args:
        p, q: Arrays, tensors, DataFrames, paths or torch Datasets; `(x, y)` for labelled data.
        method: A name, or a mapping of `name` and options, as in `{"name": "mmd-d", "epochs": 50}`.
        hypothesis: A name or such a mapping, a `Hypothesis`, or a scikit-learn estimator. `None`
            picks one that suits the data. Your object is never changed.
        target: The label column. With labels, the test is about the model that predicts them.
        alpha: The false-alarm rate at which `reject` is set.
        permutations: The smallest possible p-value is 1 / (permutations + 1).
        seed: Fixes the shuffle, the fit and the permutations.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        ignore: Columns to leave out.
        group: A column whose rows depend on each other, such as a patient or a day.
        folds: How many folds score the rows; 0 scores them in sample. `None` gives 3 to models
            that can memorise.
        refit: Fit again for every permutation, as the paper does. Implies `rdiv`.
        trained: Score `hypothesis` as it is; it may then be any torch module. The p-value is
            valid only on rows that it was not trained on.
        tolerance: Ask instead whether the risk on `q` is higher by more than this. Implies `rdiv`.
            That test is approximate.
        keep: Columns to use although they look like a row number, an id or a date.
        features: `resnet18` describes pictures by a pretrained network's features.
        task: `classification` or `regression`, if the labels' type misleads.
        loss: `log` or `error` for classes; `squared` or `absolute` for numbers.
        read: How to read files, as in `{"decimal": ","}`.
        trainer: The Lightning Trainer's `devices`, `num_nodes`, `strategy` and `precision`.

    Raises:
        InputError: A `ValueError` that says what is wrong with the data or the settings.
    """
    settings = CompareSettings(
        method=method,
        hypothesis=hypothesis,
        alpha=alpha,
        permutations=permutations,
        seed=seed,
        device=device,
        folds=folds,
        refit=refit,
        trained=trained,
        tolerance=tolerance,
        features=features,
        task=task,
        loss=loss,
        **_shared(target, group, ignore, keep, read, trainer),
    )
    return run_comparison(p, q, settings)


def audit_labels(
    x: Any,
    y: Any = None,
    hypothesis: Any = None,
    seed: int = 0,
    *,
    target: Column | None = None,
    ignore: Column | Iterable[Column] = (),
    keep: Column | Iterable[Column] = (),
    group: Column | None = None,
    folds: int | None = None,
    features: str = "pixels",
    device: str = "auto",
    read: Mapping[str, Any] | None = None,
    trainer: Mapping[str, Any] | None = None,
) -> Audit:
    """Find the rows whose class label is probably wrong. The input is never changed.

    The labels are `y`, the column `target`, or the subfolders of a folder of pictures.
    `hypothesis` is a classifier: `linear`, `mlp`, `cnn`, `resnet18` or a scikit-learn one.
    The other arguments are those of `compare`.
    """
    from lightning_rdiv.jobs.audit import run_audit  # Keeps scikit-learn's import off `compare`.

    settings = DataSettings(
        hypothesis=hypothesis,
        seed=seed,
        device=device,
        folds=folds,
        features=features,
        **_shared(target, group, ignore, keep, read, trainer),
    )
    return run_audit(x if y is None else (x, y), settings)


def _shared(
    target: Column | None,
    group: Column | None,
    ignore: Column | Iterable[Column],
    keep: Column | Iterable[Column],
    read: Mapping[str, Any] | None,
    trainer: Mapping[str, Any] | None,
) -> dict[str, Any]:
    def names(columns: Column | Iterable[Column]) -> list[str]:
        return [str(columns)] if isinstance(columns, str | int) else [str(name) for name in columns]

    return {
        "target": None if target is None else str(target),
        "group": None if group is None else str(group),
        "ignore": names(ignore),
        "keep": names(keep),
        "read": config.structure(ReadSettings, read, "read.") if read else ReadSettings(),
        "trainer": config.structure(TrainerSettings, trainer, "trainer.")
        if trainer
        else TrainerSettings(),
    }
