"""Every method, hypothesis, embedder and job, as a small piece of work on a given device."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression

import lightning_rdiv as rdiv
from lightning_rdiv import config
from lightning_rdiv.data.features import ImageNetInput
from lightning_rdiv.experiments.journal import Journal
from lightning_rdiv.experiments.kinds import make_study
from lightning_rdiv.experiments.runner import Runner
from lightning_rdiv.jobs.monitor import monitor

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def brief(group, name):
    return {"name": name, **({"epochs": 1} if "epochs" in config.resolve(group, name) else {})}


def tables(rows=48):
    """With gaps, categories, labels and groups. The second one is shifted."""
    rng = np.random.default_rng(0)
    pair = []
    for side in (0, 1):
        table = pd.DataFrame(rng.normal(3 * side, 1, (rows, 2)), columns=["a", "b"])
        table["y"] = (table["a"] > 3 * side).astype(int)
        table["kind"] = rng.choice(["u", "v", "w"], rows)
        table["user"] = np.arange(rows) // 2 + side * rows // 4
        table.loc[::9, "b"] = np.nan
        pair.append(table)
    return pair


def pictures(rows=24):
    """Above 26 rows a side, they are too many for the stand-in device, and stay on the host."""
    rng = np.random.default_rng(0)
    return [rng.integers(top, size=(rows, 3, 8, 8), dtype=np.uint8) for top in (256, 128)]


def labelled(samples):
    return [(x, np.arange(len(x)) % 2) for x in samples]


def compared(samples, device, **options):
    """Much of a result is computed only when it is asked for."""
    result = rdiv.compare(*samples, device=device, permutations=19, **options)
    result.to_dict()
    return result


def method_on_groups(name, device):
    compared(tables(), device, method=brief("method", name), group="user")


def method_on_pictures(name, device):
    compared(pictures(30), device, method=brief("method", name), hypothesis="kde")


def hypothesis(name, device):
    compared(labelled(pictures()), device, hypothesis=brief("hypothesis", name), folds=0)


def refits(name, device):
    options = {"hypothesis": brief("hypothesis", name), "target": "y", "ignore": "user"}
    rdiv.compare(*tables(12), "hdiv", alpha=0.5, permutations=1, device=device, **options)


for _name in config.names("method"):
    CASES[f"{_name} on groups"] = partial(method_on_groups, _name)
    CASES[f"{_name} on pictures"] = partial(method_on_pictures, _name)
for _name in config.names("hypothesis"):
    CASES[f"hypothesis {_name}"] = partial(hypothesis, _name)
for _name in ("gmm", "kde", "linear"):
    CASES[f"refits of {_name}"] = partial(refits, _name)


@case
def default_test_agrees_with_the_cpu(device):
    there, here = (compared(tables(), each, ignore="user") for each in (device, "cpu"))
    assert there.reject
    np.testing.assert_allclose(there.losses, here.losses, rtol=1e-2)


@case
def long_and_wide_tables(device):
    rng = np.random.default_rng(0)
    for shape in ((12_000, 2), (60, 80)):
        assert compared([rng.normal(mean, 1, shape) for mean in (0, 1)], device).reject


@case
def regression_with_early_stopping(device):
    trainer = config.load("trainer", "early-stopping")
    options = {"target": "a", "group": "user", "hypothesis": brief("hypothesis", "mlp")}
    assert "val_loss/fit_0" in compared(tables(), device, trainer=trainer, **options).curves


@case
def estimators_and_trained_models(device):
    samples = [table[["a", "y"]] for table in tables()]
    trained = LogisticRegression().fit(samples[0][["a"]], samples[0]["y"])
    compared(samples, device, target="y", hypothesis=LogisticRegression())
    for model in (trained, torch.nn.Linear(1, 2), torch.nn.Linear(1, 2).to(device)):
        compared(samples, device, target="y", hypothesis=model, trained=True)
    compared(samples, device, target="y", hypothesis=trained, trained=True, tolerance=0.1)


@case
def tensors_and_datasets_that_are_on_the_device(device):
    samples = [[torch.as_tensor(a, device=device) for a in pair] for pair in labelled(pictures())]
    compared([x for x, _ in samples], device, hypothesis="kde")
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 2))
    datasets = [torch.utils.data.TensorDataset(*pair) for pair in samples]
    compared(datasets, device, hypothesis=model, trained=True)


@case
def audits(device):
    rdiv.audit_labels(tables()[0], target="y", group="user", device=device).to_dict()
    rdiv.audit_labels(*labelled(pictures(60))[0], brief("hypothesis", "cnn"), device=device)


@case
def logged_predictions_and_a_saved_hypothesis(device):
    samples = [table.assign(chance=table["a"].rank(pct=True)) for table in tables()]
    compared(samples, device, target="y", prediction="chance")
    with TemporaryDirectory() as folder:
        file = Path(folder, "fitted.ckpt")
        compared(samples, device, save_hypothesis=file)
        compared(samples, device, hypothesis=rdiv.load_model(file), trained=True)


def with_texts():
    words = np.array(["the", "cat", "dog", "sat", "ran", "far", "off", "here"])
    rng = np.random.default_rng(0)
    return [
        table.assign(note=[" ".join(rng.choice(words[side:], 8)) for _ in range(len(table))])
        for side, table in enumerate(tables())
    ]


@case
def texts_vectors_and_the_users_own_embedders(device):
    samples = [table.assign(v=list(np.outer(table["a"], [1, 2, 3]))) for table in with_texts()]
    compared(samples, device, schema={"note": "text"}, features={"v": torch.nn.Linear(3, 2)})
    compared(pictures(), device, features=torch.nn.Conv2d(3, 1, 7))
    compared([t[["a", "y"]].to_numpy() for t in tables()], device, features=torch.nn.Linear(2, 3))


@case
def pretrained_embedders(device):
    """With tiny models of random weights, so that nothing is downloaded."""
    import transformers

    small = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    small["intermediate_size"] = 8
    with TemporaryDirectory() as text, TemporaryDirectory() as picture:
        tokens = {word: n for n, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "cat"])}
        transformers.BertTokenizer(tokens).save_pretrained(text)
        transformers.BertModel(transformers.BertConfig(vocab_size=8, **small)).save_pretrained(text)
        compared(with_texts(), device, schema={"note": "text"}, features=text)
        vit = transformers.ViTConfig(image_size=8, patch_size=4, **small)
        transformers.ViTModel(vit).save_pretrained(picture)
        transformers.ViTImageProcessor(size={"height": 8, "width": 8}).save_pretrained(picture)
        compared(pictures(), device, features=picture)
    network = torch.nn.Sequential(ImageNetInput(), torch.nn.MaxPool2d(32), torch.nn.Flatten())
    with patch("lightning_rdiv.data.embedding.plain.pretrained_resnet18", lambda: network):
        compared(pictures(), device, features="resnet18")


@case
def monitors(device):
    reference, current = tables(200)
    model = torch.nn.Linear(1, 2)
    assert monitor(reference, current, window=100, ignore="user", device=device).alarms
    options = {"target": "y", "model": model, "window": 100}
    monitor(reference[["a", "y"]], current[["a", "y"]], device=device, **options).to_dict()
    monitor(*pictures(120), window=60, device=device).to_dict()


def study(name, device, **keys):
    study = make_study(config.load_experiment(name, {"device": device, **keys}))
    with TemporaryDirectory() as folder:
        runner = Runner(Journal(Path(folder)), study.parallel, device=device)
        errors = [result.error for result in study.run(runner) if result.error]
    assert not errors, errors


@case
def a_power_study_with_stacked_networks(device):
    methods = {
        "methods": ["mmd-d", "c2st-l"],
        "options.mmd-d.epochs": 1,
        "options.c2st-l.epochs": 1,
    }
    study("demo", device, sizes=[12], tests=1, repeats=2, budget="extra", **methods)


@case
def a_noisy_label_study(device):
    training = {"training.epochs": 2, "training.width": 4}
    sizes = {"rows": 128, "test_rows": 32, "noises": ["pair"], "gammas": [0.2]}
    study("noisy", device, preset="quick", dataset="digits", **sizes, **training)


def adds_across_devices(device):
    torch.ones(2, device=device) + torch.ones(2)


def indexes_the_host(device):
    torch.ones(2)[torch.arange(2, device=device)]


def forgets_to_fetch(device):
    torch.ones(2, device=device).numpy()


MISTAKES = [adds_across_devices, indexes_the_host, forgets_to_fetch]
