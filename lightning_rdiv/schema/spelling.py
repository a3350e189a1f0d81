"""Categories that two samples spell differently."""

import re
import unicodedata

import numpy as np
import pandas as pd

from lightning_rdiv.errors import listing
from lightning_rdiv.schema.cells import Cells


def one_spelling(cells: Cells, notices: list[str]) -> pd.Categorical:
    """Respell values that only the last sample has as their twins that only the first has."""
    text = cells.text
    first, last = (set(text[cells.spans[side]].dropna().unique()) for side in (0, -1))
    ours, theirs = sorted(first - last), sorted(last - first)
    if not ours or not theirs:
        return text
    spelling = {_bare(value): value for value in ours}
    respelt = {value: spelling[_bare(value)] for value in theirs if _bare(value) in spelling}
    twins = bool(respelt) and len(spelling) == len(ours)
    if first.isdisjoint(last):
        notice = f"The values of {cells.name!r} do not overlap"
    elif twins:
        notice = f"Some values of {cells.name!r} are on one side only"
        ours, theirs = list(respelt.values()), list(respelt)
    else:
        return text
    notice += f": {listing(ours, 3)} against {listing(theirs, 3)}."
    if not twins:
        notices.append(notice)
        return text
    if cells.verbatim:
        notices.append(
            f"{notice} They differ only in spelling, and the model got them as they are."
        )
        return text
    notices.append(f"{notice} They differ only in spelling, so they were taken as the same.")
    codes, names = pd.factorize(
        text.categories.map(lambda name: respelt.get(name, name)), sort=True
    )
    return pd.Categorical.from_codes(np.append(codes, -1)[text.codes], names)


def _bare(value: str) -> str:
    plain = re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", value).casefold()).strip(" .'\"")
    return re.sub(r"^(\d+)\.0$", r"\1", plain)
