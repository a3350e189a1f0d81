import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from lightning_rdiv import InputError, compare
from lightning_rdiv.readers.images import merge_images
from lightning_rdiv.readers.reading import read_sample, split_sample
from lightning_rdiv.settings import ReadSettings


def fill(folder, brightest, rng):
    for i in range(12):
        path = Path(folder, ["cat", "dog"][i % 2], f"{i}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(brightest, size=(10 + i, 16, 3), dtype=np.uint8)
        Image.fromarray(pixels).convert(["RGB", "L", "RGBA", "P"][i % 4]).save(path)


def test_folders_of_mixed_sizes_and_modes(rng):
    fill("dark", 100, rng)
    fill("light", 256, rng)
    Path("dark/.DS_Store").touch()
    result = compare("dark", "light")
    assert result.reject
    assert Path(result.typical_rows["q"][0]["file"]).parts[0] == "light"
    labelled = compare("dark", "light", hypothesis={"epochs": 1}, target="label")
    assert {entry["value"] for entry in labelled.by_class} == {"cat", "dog"}


def test_an_unreadable_picture_is_named(rng):
    fill("a", 100, rng)
    Path("a/dog/1.png").write_bytes(Path("a/dog/1.png").read_bytes()[:60])
    with pytest.raises(InputError, match=r"a/dog/1\.png"):
        compare("a", "a")


def test_sixteen_bit_pictures_are_scaled_not_clipped():
    Path("a").mkdir()
    Image.fromarray(np.full((4, 4), 2**15, np.uint16)).save("a/0.png")
    assert (merge_images([read_sample("a", "a", ReadSettings())], None) == 128).all()


def test_parquet_with_an_image_column_splits_by_a_column():
    def png(grey):
        Image.new("L", (5, 4), grey).save(buffer := io.BytesIO(), "png")
        return {"bytes": buffer.getvalue(), "path": None}

    pd.DataFrame({"image": [png(i) for i in range(6)], "site": list("abcabc")}).to_parquet(
        "x.parquet"
    )
    sample = read_sample("x.parquet", "x", ReadSettings())
    with pytest.raises(InputError, match="site=FIRST,SECOND"):
        split_sample(sample, "site")
    result = compare(*split_sample(sample, "site=c,a"))
    assert result.rows["row"].tolist() == result.source.images[:, 0, 0, 0].tolist() == [2, 5, 0, 3]
