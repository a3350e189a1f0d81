"""What is dealt: rows, groups, or blocks of either. Every choice here is independent of the fit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAX_UNITS = 4096  # Above this many, rows are dealt in blocks.
MIN_BLOCKS = 100  # The smaller sample keeps at least this many blocks.
MAX_ODDS = 16  # Dealing among more of a far larger sample than this adds cost and no power.

STAYS_LARGE, STAYS_SMALL, FIRST_DEALT = 0, 1, 2

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Units:
    """Numbered from `FIRST_DEALT`: each stratum's units, then both halves of the pairs.

    A stratum's units are dealt among themselves, and the smaller sample's come first. A pair is a
    group found in both samples.
    """

    of_row: Integers
    strata: list[tuple[int, int]]  # how many units each has from the smaller and the larger sample
    pairs: int

    @classmethod
    def form(
        cls,
        groups: Integers,
        in_smaller: NDArray[np.bool_],
        by_size: bool,
        rng: np.random.Generator,
    ) -> "Units":
        part = 2 * groups + in_smaller
        sizes = np.bincount(part, minlength=2 * groups.max() + 2)
        in_large, in_small = (sizes.reshape(-1, 2) > 0).T
        small = 2 * rng.permutation(np.flatnonzero(in_small & ~in_large)) + 1
        large = 2 * rng.permutation(np.flatnonzero(in_large & ~in_small))
        shared = 2 * rng.permutation(np.flatnonzero(in_small & in_large))
        fewest = min(len(small), len(large)) + len(shared)
        block = max(1, min(int(np.count_nonzero(sizes)) // MAX_UNITS, fewest // MIN_BLOCKS))
        large = large[: max(MAX_UNITS * block, MAX_ODDS * len(small))]

        strata = [(small, large)]
        if by_size:
            common = np.intersect1d(sizes[small], sizes[large])
            strata = [(small[sizes[small] == n], large[sizes[large] == n]) for n in common]
        unit_of_part = np.tile([STAYS_LARGE, STAYS_SMALL], len(in_large))
        first = FIRST_DEALT
        for parts in (*(side for stratum in strata for side in stratum), shared + 1, shared):
            whole = len(parts) // block * block
            unit_of_part[parts[:whole]] = first + np.arange(whole) // block
            first += whole // block
        counts = [(len(few) // block, len(many) // block) for few, many in strata]
        return cls(unit_of_part[part], counts, len(shared) // block)

    def __len__(self) -> int:
        return FIRST_DEALT + sum(map(sum, self.strata)) + 2 * self.pairs

    def deal(self, permutations: int, rng: np.random.Generator) -> NDArray[np.signedinteger]:
        """`(1 + permutations, m)`: the units in the smaller sample, as observed and at random."""
        width = 1 + sum(small for small, _ in self.strata) + self.pairs
        # With 100,000 deals, this array is most of a test's memory.
        members = np.empty((1 + permutations, width), np.int16 if len(self) < 2**15 else np.int32)
        members[:, 0] = STAYS_SMALL
        column, first = 1, FIRST_DEALT
        for small, large in self.strata:
            picked = members[:, column : column + small]
            picked[0] = np.arange(small)
            for deal in picked[1:]:
                deal[:] = rng.choice(small + large, small, replace=False, shuffle=False)
            picked += first
            column, first = column + small, first + small + large
        swapped = members[:, column:]
        swapped[0] = 0
        swapped[1:] = rng.integers(2, size=(permutations, self.pairs), dtype=np.int8)
        swapped *= self.pairs
        swapped += first + np.arange(self.pairs)
        return members
