from pathlib import Path

import numpy as np
import pytest

from lightning_rdiv import InputError, compare, config
from lightning_rdiv.experiments.kinds import make_study
from lightning_rdiv.settings import CompareSettings, TrainerSettings


def settings(*words):
    return config.structure(CompareSettings, config.override({}, config.parse_overrides(words)))


@pytest.mark.parametrize("name", config.names("experiment"))
def test_every_experiment_and_preset_plans_its_cells(name, sales):
    for preset in [None, *config.load("experiment", name).get("presets", ())]:
        keys = {"preset": preset} if preset else {}
        if name == "files":
            keys["data"] = {"p": "a.csv", "q": "b.csv"}
        study = make_study(config.load_experiment(name, keys))
        cells = study.cells(Path())
        assert len({cell.name for cell in cells}) == len(cells) > 0


@pytest.mark.parametrize("name", config.names("trainer"))
def test_every_trainer_config(name):
    assert settings(f"trainer={name}").trainer == TrainerSettings(**config.load("trainer", name))


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("permutation=5", "Did you mean 'permutations'"),
        ("read.delimeter=;", "Did you mean 'read.delimiter'"),
        ("alpha=low", "Bad value for alpha"),
        ("trainer=dpp", "Did you mean 'ddp'"),
        ("read=5", "Bad value"),
        ("keep=[a", "Cannot read"),
        ("folds=1", "at least 2"),
    ],
)
def test_mistakes_are_explained(word, message):
    with pytest.raises(InputError, match=message):
        settings(word)


def test_values_as_people_type_them():
    typed = settings(
        "read.decimal=,", "read.delimiter=|", "keep=a,b", "read.missing=-", "target=14"
    )
    assert (typed.read.decimal, typed.read.delimiter, typed.read.missing) == (",", "|", ["-"])
    assert (typed.keep, typed.target) == (["a", "b"], "14")
    assert config.split_choices("1,[2,3],{a: 1, b: 2},'x,y'") == [
        "1",
        "[2,3]",
        "{a: 1, b: 2}",
        "'x,y'",
    ]


def test_a_whole_number_serves_where_a_number_or_a_name_may_stand():
    assert config.resolve("hypothesis", {"name": "kde", "bandwidth": 1})["bandwidth"] == 1.0


def test_choosing_another_component_drops_the_old_options():
    values = config.load_experiment("blob", {"hypothesis.components": 3, "hypothesis": "gmm"})
    assert values["hypothesis"] == {"name": "gmm", "components": 3}


def test_a_component_from_outside_the_package():
    Path("gap.yaml").write_text("_target_: support.MeanGap")
    assert compare(np.arange(20), np.arange(20) + 30, "gap.yaml").reject


def test_a_file_that_extends_itself():
    Path("loop.yaml").write_text("extends: loop.yaml")
    with pytest.raises(InputError, match="extends itself"):
        config.load("experiment", "loop.yaml")
