import numpy as np
import torch

from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.stats.deals import Deals


def test_folds_cover_every_row_once_and_keep_groups_whole(rng):
    data = MergedDataModule(torch.arange(50.0)[:, None])
    data.groups = torch.tensor(rng.integers(11, size=50))
    folds = list(data.folds(3))
    assert sorted(torch.cat([rows for _, rows in folds]).tolist()) == list(range(50))
    for training, rows in folds:
        assert len(training) + len(rows) == 50
        assert not set(training.groups.tolist()) & set(data.groups[rows].tolist())


def test_an_epochs_order_depends_on_the_epoch_alone():
    loader = MergedDataModule(torch.arange(300.0)[:, None]).train_dataloader()
    first, again = (torch.cat(list(loader)).flatten().tolist() for _ in range(2))
    loader.set_epoch(1)
    assert first == again != torch.cat(list(loader)).flatten().tolist()
    assert sorted(first) == list(range(300))


def test_permuted_pairs_start_with_the_observed_one(rng):
    deals = Deals.draw(np.arange(5) >= 3, 4, rng)
    pairs = list(MergedDataModule(torch.zeros(5, 1)).permuted_pairs(deals))
    assert [side.tolist() for side in pairs[0]] == [[0, 1, 2], [3, 4]]
    assert all(sorted(torch.cat(pair).tolist()) == list(range(5)) for pair in pairs)
