"""Categories that two samples spell differently."""

import re
import unicodedata

import pandas as pd

from lightning_rdiv.data.merged import Merged
from lightning_rdiv.errors import listing


def one_spelling(merged: Merged, text: pd.Series) -> pd.Series:
    """Respell values that only the second sample has as their twins that only the first has."""
    first, second = (set(text[merged.side == side].dropna().unique()) for side in (0, 1))
    ours, theirs = sorted(first - second), sorted(second - first)
    if not ours or not theirs:
        return text
    spelling = {_bare(value): value for value in ours}
    respelt = {value: spelling[_bare(value)] for value in theirs if _bare(value) in spelling}
    twins = bool(respelt) and len(spelling) == len(ours)
    if first.isdisjoint(second):
        notice = f"The values of {text.name!r} do not overlap"
    elif twins:
        notice = f"Some values of {text.name!r} are on one side only"
        ours, theirs = list(respelt.values()), list(respelt)
    else:
        return text
    notice += f": {listing(ours, 3)} against {listing(theirs, 3)}."
    if not twins:
        merged.notices.append(notice)
        return text
    merged.notices.append(f"{notice} They differ only in spelling, so they were taken as the same.")
    return text.replace(respelt).astype(object)


def _bare(value: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", value).casefold()).strip(" .'\"")
