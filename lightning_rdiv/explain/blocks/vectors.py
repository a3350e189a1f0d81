"""Words the changes in a column of vectors or of pictures."""

import numpy as np
import torch
from torch.nn import functional as F

from lightning_rdiv.data.features import white_of
from lightning_rdiv.explain.blocks.search import Account, Family
from lightning_rdiv.explain.blocks.sets import RowSet, extremes, grown
from lightning_rdiv.methods.base import Question
from lightning_rdiv.methods.views.gaps import Gaps
from lightning_rdiv.methods.views.topics import cosines, gaps_of_first, topics_of
from lightning_rdiv.schema.roles import Role
from lightning_rdiv.stats.conditions import Mask
from lightning_rdiv.stats.transforms import normal_scores

# For each of `_looks`: what much of it is called, and what little.
LOOKS = (
    ("bright", "dark"),
    ("high in contrast", "low in contrast"),
    ("colourful", "grey"),
    ("sharp or noisy", "blurry or smooth"),
)
USUAL = 0.75  # With more of the pictures than this, it is the others that are unusual.
CHUNK_PICTURES = 256


class VectorChanges:
    def __init__(self, question: Question, name: str, in_q: Mask) -> None:
        data, self.deals, self.in_q = question.data, question.deals, in_q
        block = data.layout.blocks[name]
        self.content = data.x[:, block.content]
        self.vectors = F.normalize(self.content[: len(in_q)]).cpu().numpy()
        self.memberships = topics_of(cosines(self.content))
        self.pictures = block.role == Role.PICTURE
        self.looks = _looks(data.block(name, slice(len(in_q)))) if self.pictures else None

    def families(self) -> list[Family]:
        families = [
            Family(gaps_of_first(self.memberships, self.deals), self.topic, 3, repeats=True),
            Family(Gaps(self.content, self.deals), self.direction, 3),
        ]
        if self.looks is not None:
            gaps = gaps_of_first(normal_scores(self.looks).numpy(), self.deals)
            families += [Family(gaps, self.look, 1, [i], is_cause=True) for i in range(len(LOOKS))]
        return families

    def topic(self, feature: int, active: Mask) -> Account:
        seed = self.memberships[:, feature]
        rows = grown(seed, self.vectors, self.in_q, active)
        kind = "is like the examples" if self.pictures else "lies in one cluster"
        return _account(f"{kind} {rows.in_rows}", rows)

    def direction(self, feature: int, active: Mask) -> Account:
        rows = extremes(self.content[: len(active), feature].cpu().numpy(), self.in_q, active)
        if self.pictures:
            return _account(f"is like the examples {rows.in_rows}", rows)
        return _account(f"has moved, most of all in its number {feature} (from 0)", rows)

    def look(self, feature: int, active: Mask) -> Account:
        assert self.looks is not None
        values = self.looks[:, feature].numpy()
        rows = extremes(values, self.in_q, active)
        if rows.inside.mean() > USUAL:
            rows = RowSet(
                ~rows.inside, self.in_q, None if rows.strength is None else -rows.strength
            )
        word = LOOKS[feature][int(values[rows.inside].mean() < values[active].mean())]
        return _account(f"is unusually {word} {rows.in_rows}", rows)


def _account(text: str, rows: RowSet) -> Account:
    return Account(text, abs(rows.gap), rows.inside, rows.examples)


def _looks(pictures: np.ndarray) -> torch.Tensor:
    """Each picture's brightness, contrast, colour, and fine detail for its contrast."""
    stored, parts = torch.as_tensor(pictures), []
    white = white_of(stored)
    for chunk in stored.split(CHUNK_PICTURES):
        grey = chunk.float().mean(1) / white
        contrast = grey.flatten(1).std(1, correction=0)
        colour = (chunk / white - grey[:, None]).abs().mean((1, 2, 3))
        edges = (grey.diff(n=2, dim=axis).abs().mean((1, 2)).nan_to_num() for axis in (1, 2))
        detail = sum(edges) / (contrast + 1e-3)
        parts.append(
            torch.stack([grey.mean((1, 2)), contrast, colour.round(decimals=5), detail], 1)
        )
    return torch.cat(parts)
