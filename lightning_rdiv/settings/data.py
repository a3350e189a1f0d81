"""The keys of the commands on users' own data."""

from dataclasses import dataclass, field
from typing import Any

from lightning_rdiv.errors import InputError
from lightning_rdiv.settings.flags import described, flag
from lightning_rdiv.settings.reading import ReadSettings
from lightning_rdiv.settings.run import RunSettings


@dataclass
class DataSettings(RunSettings):
    """What the commands on users' own data share."""

    seed: int = field(default=0, metadata=described("N", "fixes every random choice", int))
    hypothesis: Any = flag("H", "kde, gmm, vae, linear, mlp, cnn, resnet18 or a YAML file")
    target: str | None = flag("COL", "the label column; `label` for a folder's subfolders")
    prediction: list[str] = flag(
        "COL", "a model's logged outputs; repeat for each class", many=True
    )
    ignore: list[str] = flag("COL", "leave out a column; repeat for more", many=True)
    keep: list[str] = flag("COL", "use a column that looks like an id or a date", many=True)
    group: str | None = flag("COL", "rows with one value here depend on each other")
    schema: Any = flag("FILE", "the columns' roles, as `rdiv schema` prints them")
    features: Any = field(
        default="pixels",
        metadata=described(
            "F", "describes pictures or texts: pixels, resnet18, or a Hugging Face model"
        ),
    )
    cache: bool = False  # whether embeddings are kept on disk; on the command line they are
    folds: int | None = None
    read: ReadSettings = field(default_factory=ReadSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folds is not None and (self.folds < 0 or self.folds == 1):
            raise InputError(f"folds must be 0 (in-sample) or at least 2, not {self.folds}.")
