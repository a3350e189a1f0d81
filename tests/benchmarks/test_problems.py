import numpy as np
import pytest
from scipy.stats import kurtosis

from lightning_rdiv import config
from lightning_rdiv.benchmarks.image_shifts import ShiftedImages, Warp
from lightning_rdiv.benchmarks.labelled import labelled_images
from lightning_rdiv.benchmarks.problems import PROBLEMS, Problem
from lightning_rdiv.benchmarks.synthetic import FourModes, Normal
from lightning_rdiv.benchmarks.wine import Wine, _wines
from lightning_rdiv.experiments.kinds import make_study


def test_heavy_tails_keep_the_variance(rng):
    q = Normal(1, freedom=12).draw(200_000, rng)[1]
    assert (q.var(), kurtosis(q)[0]) == pytest.approx((1, 6 / (12 - 4)), rel=0.08)


def test_one_of_four_modes_widens(rng):
    for x, wide in zip(FourModes().draw(20_000, rng), (1, 1.3), strict=True):
        offsets, first = x - 20 * np.sign(x), (x < 0).all(1)
        assert (offsets[first].std(), offsets[~first].std()) == pytest.approx((wide, 1), rel=0.03)


def test_only_q_has_red_wines(real_data, rng):
    reds = set(map(tuple, _wines(real_data, "red")))
    shares = [np.mean([tuple(row) in reds for row in x]) for x in Wine(0.3).draw(1500, rng)]
    assert shares == pytest.approx([0, 0.3], abs=0.03)


def test_each_problem_is_a_table_of_its_own_size(real_data, rng):
    study = make_study(config.load_experiment("ten-problems", {"methods": ["ks"]}))
    sizes = {cell.params["variant"]["problem"]: cell.params["n"] for cell in study.cells(None)}
    assert sizes == {name: size for name, (_, size) in PROBLEMS.items()}
    assert {Problem(name).draw(5, rng)[1].ndim for name in PROBLEMS} == {2}


def digit_classes(images):
    known = dict(zip(map(bytes, (x := labelled_images("digits", False))[0]), x[1], strict=True))
    return np.array([known.get(bytes(image), -1) for image in images])


@pytest.mark.parametrize(
    ("shift", "share", "zeros", "changed"),
    [
        ("knockout", 1, 0, 0),
        ("small-noise", 0.3, 0.07, 0.3),
        ("large-warp", 0.3, 0.07, 0.3),
        ("warp-and-knockout", 1, 0, 0.5),
        ("adversarial", 1, 0, 1),
    ],
)
def test_an_image_shift_hits_its_share_of_q(shift, share, zeros, changed, rng):
    source = ShiftedImages("digits", shift, share)
    p, q = map(digit_classes, source.draw(200, rng))
    assert (q == 0).mean() == pytest.approx(zeros, abs=zeros)
    assert (q < 0).mean() == pytest.approx(changed, abs=0.1)
    assert min(p.min(), digit_classes(source.draw(200, rng, null=True)[1]).min()) == 0


def test_a_warp_moves_as_far_as_it_may(rng):
    dots = np.zeros((300, 1, 21, 21), np.uint8)
    dots[..., 10, 10] = 255
    places = Warp(0, 4 / 21, 0, 0)(dots, rng).sum((1, 2)) @ np.arange(21) / 255
    assert (places.min(), places.max()) == pytest.approx((6, 14), abs=0.1)


@pytest.mark.parametrize("name", ["blob", "hdgm-dimension", "higgs", "mnist", "pacs", "pacs-pairs"])
@pytest.mark.parametrize("preset", [None, "quick", "docs"])
def test_every_preset_names_real_options(name, preset):
    study = make_study(config.load_experiment(name, {"preset": preset} if preset else {}))
    assert min(len(cell.tasks) for cell in study.cells(None)) > 0
