"""Merges samples: settles each column's role, converts its cells, and refuses what is unusable."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lightning_rdiv.errors import InputError
from lightning_rdiv.notices import Minor
from lightning_rdiv.readers.images import merge_images
from lightning_rdiv.readers.sample import Sample
from lightning_rdiv.schema import converting
from lightning_rdiv.schema.cells import Cells
from lightning_rdiv.schema.declared import declared_roles, only_one, spelt_as_in
from lightning_rdiv.schema.guessing import EMPTY, guess, guess_task
from lightning_rdiv.schema.labels import as_groups, as_labels
from lightning_rdiv.schema.matching import match_columns, require_predictions
from lightning_rdiv.schema.merged import Merged
from lightning_rdiv.schema.pictures import leave_out_beside, take_pictures
from lightning_rdiv.schema.pooling import Pool
from lightning_rdiv.schema.roles import INPUTS, LEFT_OUT, Column, Role, Schema
from lightning_rdiv.schema.rows import refuse_total_row, without_blank_rows
from lightning_rdiv.schema.vectors import as_vectors
from lightning_rdiv.settings import DataSettings

UNUSABLE = Column(Role.IGNORE, "unusable as it is")
LISTED_PROBLEMS = 30


def merge(
    samples: list[Sample],
    settings: DataSettings,
    *,
    verbatim: bool = False,
    label_gaps: bool = False,
    label_as_input: bool = False,
    need_inputs: bool = True,
) -> Merged:
    """`verbatim` keeps categories as they are spelt. `label_gaps` lets rows lack a label."""
    samples = [_tidy(sample) for sample in samples]
    if not label_gaps and len({sample.target is None for sample in samples}) > 1:
        raise InputError(f"Only one of {samples[0].name} and {samples[-1].name} has labels.")
    samples, pictures, declared = take_pictures(samples, declared_roles(samples, settings))
    optional = declared.named(Role.IGNORE, Role.ID, Role.DATE, *([Role.TARGET] * label_gaps))
    require_predictions(samples, declared.named(Role.PREDICTION))
    pool = Pool(match_columns(samples, optional), settings.read)
    declared = spelt_as_in(pool, declared)
    kept = {pool.find(name) for name in settings.keep if name not in pictures}
    if label_as_input and (target := only_one(declared, Role.TARGET)):
        kept.add(target)
        del declared.columns[target]

    notices = [notice for sample in samples for notice in sample.notices]
    if samples[0].images is not None:
        declared = leave_out_beside(pool, declared, kept, settings, notices)
    merged = _settle(pool, declared, kept, verbatim, notices)
    merged.schema = replace(merged.schema, columns=pictures | merged.schema.columns)
    if merged.labels is not None and not label_gaps:
        cells = pool.cells(str(merged.labels.name))
        converting.require_complete(merged.labels.isna().to_numpy(), cells, "label")
    for sample, span in zip(merged.samples, merged.spans, strict=True):
        if not sample.from_array and sample.images is None:
            refuse_total_row(
                sample, merged.inputs.iloc[span][merged.numeric_columns].to_numpy(float)
            )
    if need_inputs and not merged.schema.named(*INPUTS, Role.PREDICTION):
        why = "; ".join(f"{name!r} is {reason}" for name, reason in merged.left_out.items())
        raise InputError(f"There is no usable column{f': {why}. --keep keeps one' if why else ''}.")
    return merged


def _tidy(sample: Sample) -> Sample:
    if not sample.from_array and sample.images is None:
        sample = without_blank_rows(sample)
    if len(sample) < 2:
        count = "only one row" if len(sample) else "no rows"
        raise InputError(f"{sample.name} has {count}. At least two are needed.")
    return sample


def _settle(
    pool: Pool, declared: Schema, kept: set[str], verbatim: bool, notices: list[str]
) -> Merged:
    """Goes through all the columns before it fails, so that one error lists every problem."""
    plain = pool.plain_columns().difference(list(declared), sort=False)
    columns, values, problems = dict.fromkeys(pool.names, Column(Role.NUMBER)), {}, []
    for name in pool.names.difference(plain, sort=False):
        cells, column = pool.cells(name), declared.columns.get(name, Column(Role.AUTO))
        cells.verbatim = verbatim and column.role != Role.TARGET
        guessed = column.role == Role.AUTO
        try:
            if guessed:
                column = _guess(pool, cells, name in kept, notices)
            values[name] = _convert(pool, cells, column.role, notices)
        except InputError as error:
            column = UNUSABLE
            # Data sets of pictures carry boxes, masks and the like, which few mean to compare.
            if guessed and name not in kept and pool.samples[0].images is not None:
                notices.append(f"Left out {name!r}. {error}")
            else:
                problems.append(str(error))
        unit = min(cells.numbers.named_units, default="") if column.role == Role.NUMBER else ""
        columns[name] = replace(column, unit=unit)

    converted = {
        name: values.pop(name) for name in Schema(columns).named(Role.NUMBER) if name in values
    }
    numbers = pool.number_table(plain, converted)
    infinite = np.isinf(numbers)
    for name in numbers.columns[infinite.any()]:
        problems.append(str(converting.infinite_value(pool.cells(name), infinite[name].argmax())))
    if problems:
        raise InputError(_summary(problems))
    if len(empty := plain.intersection(numbers.columns[numbers.isna().all()])):
        columns |= dict.fromkeys(empty, EMPTY)
        numbers = numbers.drop(columns=empty)
    return _assemble(pool, Schema(columns, declared.task), numbers, values, notices)


def _guess(pool: Pool, cells: Cells, keep: bool, notices: list[str]) -> Column:
    column = guess(cells, keep or pool.from_array, notices)
    if column.role in LEFT_OUT and column != EMPTY:
        name = repr(cells.name)
        notice = f"Left out {name}: it looks like {column.reason}. --keep {name} keeps it."
        notices.append(Minor(notice))
    return column


def _convert(pool: Pool, cells: Cells, role: Role, notices: list[str]) -> Any:
    match role:
        case Role.NUMBER:
            return converting.as_numbers(cells)
        case Role.CATEGORY:
            return converting.as_categories(cells, notices)
        case Role.TEXT:
            return converting.as_texts(cells)
        case Role.VECTOR:
            return converting.require_finite(as_vectors(cells), cells)
        case Role.TARGET | Role.PREDICTION:
            return as_labels(cells, cells.name in map(pool.find, pool.options.categorical), notices)
        case Role.GROUP:
            return as_groups(cells)
    return None


def _assemble(
    pool: Pool, schema: Schema, numbers: pd.DataFrame, values: dict[str, Any], notices: list[str]
) -> Merged:
    def of(*roles: Role) -> dict[str, Any]:
        return {name: values[name] for name in schema.named(*roles)}

    categories = of(Role.CATEGORY)
    inputs = pd.concat([numbers, pd.DataFrame(categories)], axis=1) if categories else numbers
    merged = Merged(pool.samples, schema, inputs, of(Role.VECTOR, Role.TEXT), notices=notices)
    if pool.samples[0].images is not None:
        merged.images = merge_images(pool.samples, pool.options.image_size)
    if target := only_one(schema, Role.TARGET):
        merged.labels = values[target]
        task = schema.task or guess_task(values[target], merged.images is not None)
        merged.schema = replace(schema, task=task)
    if group := only_one(schema, Role.GROUP):
        merged.groups = values[group]
    if predictions := of(Role.PREDICTION):
        merged.predictions = pd.DataFrame(predictions)
    return merged


def _summary(problems: list[str]) -> str:
    if len(problems) == 1:
        return problems[0]
    lines = [f"{len(problems)} columns cannot be used as they are:"]
    lines += [f"- {problem}" for problem in problems[:LISTED_PROBLEMS]]
    return "\n".join(lines + ["- and more."] * (len(problems) > LISTED_PROBLEMS))
