"""Joins the results of several runs, so that a baseline or a size can be added later."""

from lightning_rdiv.errors import InputError
from lightning_rdiv.reports.tables import good_cells
from lightning_rdiv.results.power import as_power_study, cell_name, variant_name
from lightning_rdiv.results.study import Record

# These keys choose the cells, or how much work each gets. Any other changes what a cell means.
MAY_DIFFER = frozenset(
    """name preset parallel tracking search device trainer seed alphas target_power
    methods options hypothesis refit sizes variants repeats tests null_tests
    recipes treatments gammas betas noises trials""".split()  # noqa: SIM905
)


def conflict(results: Record, other: Record) -> str | None:
    """Why the cells of two runs cannot stand in one table, if they cannot."""
    results, other = as_power_study(results), as_power_study(other)
    if "sweep" in (results["study"], other["study"]):
        return "a sweep joins others only if it is a grid over a power study"
    if results["study"] != other["study"]:
        return f"one is a {results['study']} run, and the other a {other['study']} run"
    ours, theirs = results["config"], other["config"]
    for key in sorted(ours.keys() & theirs.keys() - MAY_DIFFER):
        if (one := _named(ours[key])) != (second := _named(theirs[key])):
            return _difference(key, one, second)
    if results["study"] != "power":
        return None
    if set(ours["alphas"]).isdisjoint(theirs["alphas"]):
        return "they have no alpha in common"
    return _other_data(good_cells(results), good_cells(other))


def joined(runs: list[Record]) -> tuple[Record, list[str]]:
    """The runs as one, and a sentence on each thing that gave way. The latest run comes last."""
    if len(runs) == 1:
        return runs[0], []
    runs = [as_power_study(results) for results in runs]
    cells, meanings, remarks, repeated = dict[str, Record](), dict[str, Record](), [], 0
    variants: list[Record] = []
    for place, results in enumerate(runs):
        if reason := next(filter(None, (conflict(each, results) for each in runs[:place])), None):
            raise InputError(f"These runs cannot be joined: {reason}.")
        for method, meaning in _meanings(results).items():
            if key := _differing_key(meanings.get(method, meaning), meaning):
                cells = {n: c for n, c in cells.items() if c["params"].get("method") != method}
                remarks.append(
                    f"Left out the earlier cells of {method}, which had {key}="
                    f"{meanings[method].get(key)}, not {meaning.get(key)}. To keep both, run one "
                    "under another label."
                )
            meanings[method] = meaning
        for cell in (_spelt_as_before(cell, variants) for cell in results["cells"]):
            earlier = cells.get(cell["name"])
            if earlier is None or cell["error"] is None:
                repeated += earlier is not None and earlier["error"] is None
                cells[cell["name"]] = cell
    if repeated:
        remarks.append(f"{repeated} cell(s) gave way to those of the same name in a later run.")
    config = dict(runs[-1]["config"])
    if "alphas" in config:
        config["methods"] = list(meanings)
        config["alphas"] = [
            a for a in config["alphas"] if all(a in each["config"]["alphas"] for each in runs)
        ]
    return runs[-1] | {"config": config, "cells": list(cells.values())}, remarks


def _difference(key: str, one: object, other: object) -> str:
    """Names the innermost key that differs."""
    if isinstance(one, dict) and isinstance(other, dict) and (inner := _differing_key(one, other)):
        return _difference(f"{key}.{inner}", one.get(inner), other.get(inner))
    return f"one has {key}={one}, and the other {key}={other}"


def _spelt_as_before(cell: Record, variants: list[Record]) -> Record:
    """`step: 1` and `step: 1.0` are one column. `variants` gains those that are new."""
    params = cell["params"]
    if "variant" not in params:
        return cell
    if params["variant"] not in variants:
        variants.append(params["variant"])
    variant = variants[variants.index(params["variant"])]
    name = cell_name(params["method"], params["n"], variant)
    return cell | {"name": name, "params": params | {"variant": variant}}


def _other_data(ours: list[Record], theirs: list[Record]) -> str | None:
    """One config may have read other rows, if a file or a source's code changed meanwhile."""
    varied = [{key for c in cells for key in c["params"]["variant"]} for cells in (ours, theirs)]
    if ours and theirs and any(varied) and varied[0].isdisjoint(varied[1]):
        one, other = (", ".join(sorted(keys)) or "nothing" for keys in varied)
        return f"one varies {one}, and the other {other}"
    first, second = (
        {variant_name(c["params"]["variant"]): c["params"].get("fingerprint") for c in cells}
        for cells in (ours, theirs)
    )
    if any(mark and second.get(name) not in (None, mark) for name, mark in first.items()):
        return "the data changed between them"
    return None


def _meanings(results: Record) -> dict[str, Record]:
    """What each label of a power study stood for, so that no row mixes two methods."""
    config, meanings = results["config"], {}
    for cell in good_cells(results) if results["study"] == "power" else ():
        label, components = cell["params"]["method"], cell.get("components")
        own = {"name": label, **config.get("options", {}).get(label, {})}
        # Results of earlier releases do not say whether the method used the hypothesis.
        if not components or "hypothesis" in components:
            own.setdefault("hypothesis", config.get("hypothesis"))
        own.setdefault("refit", config.get("refit", False) and own["name"] == "rdiv")
        trainer = config.get("trainer", {}).get("options", {})
        own |= {f"trainer.{key}": value for key, value in trainer.items()}
        meanings[label] = {k: _named(v) for k, v in own.items() if k not in ("tests", "null_tests")}
    return meanings


def _differing_key(ours: Record, theirs: Record) -> str | None:
    return next((key for key in ours | theirs if ours.get(key) != theirs.get(key)), None)


def _named(value: object) -> object:
    """`data: blob` and `data: {name: blob}` are the same."""
    return value["name"] if isinstance(value, dict) and [*value] == ["name"] else value
