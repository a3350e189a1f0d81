import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist, pdist

from lightning_rdiv import compare
from lightning_rdiv.methods import c2st, rl_tst
from lightning_rdiv.methods.mmd_agg import MMDAgg
from lightning_rdiv.runtime.batches import Batches
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.stats.pvalues import TAIL_SHARE


def test_mmd_agg_ranks_the_deals_by_their_smallest_p_value(rng):
    seen = {}

    class Watched(MMDAgg):
        def test(self, question):
            outcome = super().test(question)
            seen.update(x=question.data.x.numpy(), masks=question.deals.masks().numpy())
            seen.update(statistics=outcome.statistics.numpy())
            return outcome

    compare(rng.normal(size=(20, 2)), rng.normal(0.5, size=(25, 2)), Watched(), permutations=59)
    x, smallest = seen["x"].astype(float), np.ones(60)
    for metric, power in (("cityblock", 1), ("euclidean", 2)):
        distances = pdist(x, metric)
        least = distances.min()
        if least < 0.1:
            least = max(np.quantile(distances, 0.05, method="lower"), 0.1)
        for width in np.geomspace(least / 2, 2 * distances.max(), 10):

            def kernel(distance, width=width, power=power):
                return np.exp(-((distance / width) ** power)).mean()

            mmd = np.array(
                [
                    kernel(pdist(x[q], metric))
                    + kernel(pdist(x[~q], metric))
                    - 2 * kernel(cdist(x[q], x[~q], metric))
                    for q in seen["masks"]
                ]
            )
            smallest = np.minimum(smallest, (mmd[None] >= mmd[:, None]).mean(1))
    ours, ranked = np.exp(-seen["statistics"]), smallest > TAIL_SHARE + 0.02
    assert ranked.sum() > 20
    assert ours[ranked] == pytest.approx(smallest[ranked], abs=0.017)
    assert ours[~ranked].max() < ours[ranked].min() + 0.017  # The top ones lie on a fitted tail.


def test_rl_tst_learns_its_features_from_every_row_and_its_classifier_from_half(rng, monkeypatch):
    rows = {}
    features, lesson = rl_tst.RLTST.features, rl_tst.Lesson

    def counted_features(self, scaling, x, *rest):
        rows["features"] = len(x)
        return features(self, scaling, x, *rest)

    def counted_lesson(scaling, p, q, *rest):
        rows["classifier"] = len(p) + len(q)
        return lesson(scaling, p, q, *rest)

    monkeypatch.setattr(rl_tst.RLTST, "features", counted_features)
    monkeypatch.setattr(rl_tst, "Lesson", counted_lesson)
    p, q = rng.normal(size=(40, 3)), rng.normal(3, size=(60, 3))
    assert compare(p, q, {"name": "rl-tst", "encoder_steps": 10, "steps": 20}).reject
    assert rows == {"features": 100, "classifier": 50}


def test_rl_tsts_autoencoder_learns_more_than_the_mean_of_a_wide_table(rng):
    x = torch.tensor(rng.normal(size=(64, 20)) @ rng.normal(size=(20, 300))).float()
    x = (x - x.mean(0)) / x.std(0)
    torch.manual_seed(0)
    autoencoder = rl_tst.Autoencoder(x, None, rl_tst.RLTST.lr)
    losses = Engine().fit(autoencoder, Batches(x.__getitem__, 64, 64, 0), 100, 0)
    assert losses[-1] < 0.8  # The mean row gives 1.


def after_a_stuck_first_fit(rng, weight, bias, **options):
    """How many fits C2ST makes, and whether it rejects, if its first is a fixed linear map."""
    made = []

    class FirstIsStuck(c2st.C2ST):
        def learner(self, p, q):
            made.append(super().learner(p, q))
            if len(made) == 1:
                made[0].lr, made[0].network = 0.0, torch.nn.Linear(2, 1)
                torch.nn.init.constant_(made[0].network.weight, weight)
                torch.nn.init.constant_(made[0].network.bias, bias)
            return made[-1]

    p, q = rng.normal(size=(80, 2)), rng.normal(3, size=(80, 2))
    result = compare(p, q, FirstIsStuck(epochs=30, **options))
    return len(made), result.reject


@pytest.mark.parametrize(("statistic", "fits"), [("logit", 1), ("accuracy", 2)])
def test_a_fit_is_judged_by_the_statistic_that_it_is_to_give(statistic, fits, rng):
    """Its logits tell the sides apart, but it calls every row q."""
    assert after_a_stuck_first_fit(rng, 1, 100, restarts=3, statistic=statistic) == (fits, True)


@pytest.mark.parametrize(("restarts", "fits"), [(0, 1), (3, 2)])
def test_a_classifier_that_never_trains_begins_again(restarts, fits, rng):
    assert after_a_stuck_first_fit(rng, 0, 0, restarts=restarts) == (fits, restarts > 0)
