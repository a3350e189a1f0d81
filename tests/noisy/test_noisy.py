import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from torch.nn.functional import cross_entropy

from lightning_rdiv import InputError, audit_labels, auditing
from lightning_rdiv.noisy import augment, objectives
from lightning_rdiv.noisy.classifier import epoch_weight
from lightning_rdiv.noisy.flips import flip_labels
from lightning_rdiv.noisy.noise_model import NoiseEstimate, estimate_noise


@pytest.mark.parametrize(("kind", "steps"), [("pair", {1}), ("symmetric", {1, 2, 3})])
def test_flips(kind, steps, rng):
    true = np.arange(1000) % 4
    moved = (flip_labels(true, kind, 0.2, rng) - true) % 4
    assert (moved > 0).sum() == 200
    assert set(moved) - {0} == steps


def test_shift_moves_each_picture_within_reach():
    images = torch.zeros(300, 2, 10, 10)
    images[:, :, 5, 5] = 1
    places = augment.shift(images)[:, 1].nonzero()[:, 1:] - 5
    assert (len(places), len(places.unique(dim=0)), places.abs().max()) == (300, 9, 1)


def test_the_papers_loss_and_split(rng):
    logits, labels = torch.tensor(rng.normal(size=(5, 3))), torch.tensor([0, 1, 2, 0, 1])
    frozen, rows = torch.tensor([9.0, 1, 2, 7, 3]), torch.arange(5)
    noisy, clean = (cross_entropy(logits[part], labels[part]) for part in ([0, 3], [1, 2, 4]))
    assert objectives.paper(labels, frozen, 0.4, 0.3)(logits, rows) == pytest.approx(
        0.3 * noisy + 0.7 * clean
    )
    flagged, divergence = objectives.paper_split(frozen, 0.4, [rows])
    assert (flagged.nonzero().flatten().tolist(), divergence) == ([0, 3], 6)


def test_relabelling_pulls_towards_sure_classes_and_ignores_unsure_rows():
    posterior = np.array([[1, 0, 0], [0, 1, 0], [0, 0.5, 0.5]])
    estimate = NoiseEstimate(posterior, 1 - posterior[:, 0], None, None)
    logits = torch.zeros(3, 3, requires_grad=True)
    objective = objectives.treated(torch.zeros(3).long(), estimate, torch.zeros(3, 3), "relabel")
    objective(logits, torch.arange(3)).backward()
    assert logits.grad[:2].argmin(1).tolist() == [0, 1]
    assert logits.grad[2].abs().max() < 0.01 * logits.grad[1].abs().max()


def test_distilling_teaches_the_true_class_where_the_pretrained_network_learnt_the_flips(rng):
    true = np.arange(3000) % 3
    given = flip_labels(true, "pair", 0.3, rng)
    learnt = 0.7 * np.eye(3)[true] + 0.3 * np.eye(3)[(true + 1) % 3]
    estimate = estimate_noise(learnt, given, out_of_fold=True)
    objective = objectives.treated(
        torch.tensor(given), estimate, torch.tensor(learnt).log(), "distil"
    )
    logits = torch.zeros(3000, 3, requires_grad=True)
    objective(logits, torch.arange(3000)).backward()
    targets = 1 / 3 - 3000 * logits.grad.numpy()
    assert targets == pytest.approx(np.eye(3)[true], abs=0.06)


def test_distilling_leaves_an_unsure_row_to_the_pretrained_network():
    labels, teacher = torch.arange(900) % 3, torch.tensor([0.1, 0.2, 0.7])
    posterior = np.eye(3)[labels]
    posterior[0] = 0, 0.5, 0.5
    estimate = NoiseEstimate(posterior, None, None, None)
    objective = objectives.treated(labels, estimate, teacher.log().expand(900, 3), "distil")
    logits = torch.tensor([[1.0, 0, 0]])
    expected = float(cross_entropy(logits, teacher[None]))
    assert float(objective(logits, torch.tensor([0]))) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("out_of_fold", [True, False])
def test_the_rate_by_class_is_recovered_from_exact_probabilities(out_of_fold, rng):
    transition = np.array([[0.6, 0.4, 0], [0, 1, 0], [0.1, 0, 0.9]])
    clean = softmax(6 * rng.normal(size=(6000, 3)), axis=1)
    true = rng.multinomial(1, clean).argmax(1)
    given = rng.multinomial(1, transition[true]).argmax(1)
    estimate = estimate_noise(clean @ transition, given, out_of_fold)
    for label in range(3):
        assert estimate.score[given == label].mean() == pytest.approx(
            (true != label)[given == label].mean(), abs=0.04
        )


def test_epochs_that_know_nothing_or_have_memorised_count_little():
    true, given = torch.arange(100) % 4, (torch.arange(100) + (torch.arange(100) < 20)) % 4
    blank, learnt, memorised = torch.full((100, 4), 0.25), torch.eye(4)[true], torch.eye(4)[given]
    assert epoch_weight(blank, given) == epoch_weight(memorised, given) == 1
    assert epoch_weight(learnt, given) > 1000


def test_labels_that_leak_into_the_probabilities_are_still_found(rng):
    true = np.arange(2000) % 10
    given = flip_labels(true, "symmetric", 0.2, rng)
    logits = 3.6 * np.eye(10)[true] + np.eye(10)[given] + rng.normal(0, 0.3, (2000, 10))
    probabilities = softmax(logits, axis=1)
    corrected, naive = (estimate_noise(probabilities, given, oof).suspect for oof in (False, True))
    assert f1_score(given != true, corrected) > f1_score(given != true, naive) + 0.1


def test_digits_with_and_without_flips(rng):
    x, true = load_digits(return_X_y=True)
    given = flip_labels(true, "symmetric", 0.1, rng)
    audit = audit_labels(x, given)
    assert f1_score(given != true, audit.suspect) >= 0.95
    assert audit.noise_rate == pytest.approx(0.1, abs=0.015)
    assert (audit.suggested == true).mean() > 0.98
    assert audit_labels(x, true).suspect.mean() <= 0.01


def test_many_pictures_take_one_training_run(rng, monkeypatch):
    monkeypatch.setattr(auditing, "MIN_NETWORK_ROWS", 100)
    true = np.arange(256) % 2
    pictures = np.ones((256, 1, 4, 4)) * (0.3 * rng.random(256) + 0.5 * true)[:, None, None, None]
    given = flip_labels(true, "pair", 0.1, rng)
    audit = audit_labels(pictures, given)
    assert len(audit.curves) == 1
    assert f1_score(given != true, audit.suspect) > 0.85


@pytest.mark.parametrize("names", [[3, 7, 9], ["ant", "bee", "cat"]])
def test_labels_come_back_as_given_and_a_rare_class_stands(names, rng):
    index = np.r_[np.arange(200) % 2, 2]
    x = rng.normal(size=(201, 2)) + 8 * (index == 1)[:, None]
    labels = np.array(names)[index]
    labels[:8:2] = names[1]
    before = labels.copy()
    audit = audit_labels(x, labels, LogisticRegression())
    assert np.flatnonzero(audit.suspect).tolist() == [0, 2, 4, 6]
    assert audit.suggested.tolist() == np.array(names)[index].tolist()
    assert audit.confusions == [{"given": names[1], "suggested": names[0], "rows": 4}]
    assert len(audit.notices) == 1
    assert (labels == before).all()


def test_labels_that_cannot_be_learnt_are_not_judged(rng):
    audit = audit_labels(rng.normal(size=(200, 3)), rng.integers(3, size=200), LogisticRegression())
    assert not audit.suspect.any()
    assert "no better than chance" in audit.notices[0]


@pytest.mark.parametrize(
    ("y", "message"),
    [(None, "no labels"), (np.zeros(50), "Every row"), (np.arange(50) / 7, "needs classes")],
)
def test_bad_labels(y, message, rng):
    with pytest.raises(InputError, match=message):
        audit_labels(rng.normal(size=(50, 2)), y)
