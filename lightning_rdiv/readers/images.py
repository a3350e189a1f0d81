"""Pictures: finding them, decoding them, and bringing them to one shape."""

import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from lightning_rdiv import limits
from lightning_rdiv.errors import InputError, listing
from lightning_rdiv.readers.sample import LABEL, Encoded, Sample

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
MAX_SIDE = 128
_CHANNELS = (1, 3, 4)
_GREY_MODES = {"1", "L", "LA", "I;16"}


def read_image_folder(folder: Path) -> Sample:
    """Every picture below `folder`. The first subfolder's name is its label."""
    found = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    found = [path for path in found if not any(part.startswith(".") for part in path.parts)]
    pictures = [path for path in found if path.suffix.lower() in SUFFIXES]
    if not pictures:
        raise InputError(f"{folder} is a folder with no pictures ({', '.join(sorted(SUFFIXES))}).")
    table = pd.DataFrame(index=pd.RangeIndex(len(pictures)))
    if any(len(path.parts) > 1 for path in pictures):
        table[LABEL] = [path.parts[0] if len(path.parts) > 1 else None for path in pictures]
    others = [path for path in found if path.suffix.lower() not in SUFFIXES]
    notices = [f"Passed over {listing(others, 3)} in {folder}: not pictures."] if others else []
    return Sample(str(folder), table, [folder / path for path in pictures], notices=notices)


def lift_image_column(sample: Sample) -> None:
    """Move a column of encoded pictures, as Hugging Face data sets store them, out of the table."""
    table = sample.table
    for name in table.select_dtypes(object, exclude="string").columns if len(table) else ():
        first = table[name].iloc[0]
        if isinstance(first, bytes) or (isinstance(first, dict) and "bytes" in first):
            cells = (cell["bytes"] if isinstance(cell, dict) else cell for cell in table[name])
            sample.images = [cell or b"" for cell in cells]
            sample.table = table.drop(columns=name)
            return


def channels_first(images: np.ndarray, name: str) -> np.ndarray:
    """`(N, C, H, W)` in uint8 or float32, from any layout that pictures usually come in."""
    if images.ndim == 3:
        images = images[:, None]
    elif images.shape[1] not in _CHANNELS and images.shape[3] in _CHANNELS:
        images = images.transpose(0, 3, 1, 2)
    if images.dtype == np.uint8:
        return images
    if images.dtype.kind not in "fiub":
        raise InputError(f"{name} has {images.ndim} dimensions but does not hold numbers.")
    broken = np.flatnonzero(~np.isfinite(images).all((1, 2, 3)))
    if len(broken):
        raise InputError(f"{name}, row {broken[0]}: the picture holds NaN or infinity.")
    return images.astype(np.float32, copy=False)


def merge_images(samples: list[Sample], side: int | None) -> np.ndarray:
    """All samples' pictures in one array. Files take the median size of them all."""
    files = [cell for s in samples if isinstance(s.images, list) for cell in _labelled(s, s.images)]
    decoded = _decode(files, side) if files else np.empty(0)
    arrays = []
    for sample in samples:
        if isinstance(sample.images, np.ndarray):
            arrays.append(sample.images)
        else:
            arrays.append(decoded[: len(sample)])
            decoded = decoded[len(sample) :]
    if len({array.shape[1:] for array in arrays}) > 1:
        shapes = " and ".join(
            f"{a.shape[1:]} in {s.name}" for a, s in zip(arrays, samples, strict=True)
        )
        raise InputError(f"The pictures differ in shape: {shapes}. Resize them to one.")
    floats = [array for array in arrays if array.dtype != np.uint8]
    if floats and max(array.max() for array in floats) <= 2:  # On a scale of 0 to 1, unlike uint8.
        arrays = [a / np.float32(255) if a.dtype == np.uint8 else a for a in arrays]
    return np.concatenate(arrays)


def _labelled(sample: Sample, cells: Encoded) -> list[tuple[str, Path | bytes]]:
    rows = zip(sample.table.index, cells, strict=True)
    return [(str(c) if isinstance(c, Path) else f"{sample.name}, row {i}", c) for i, c in rows]


def _decode(files: list[tuple[str, Path | bytes]], side: int | None) -> np.ndarray:
    def load(index: int, mode: str | None = None) -> tuple[int, int, bool]:
        name, cell = files[index]
        try:
            with Image.open(io.BytesIO(cell) if isinstance(cell, bytes) else cell) as picture:
                if mode is not None:
                    pixels[index] = _pixels(picture, mode, (width, height))
                return *picture.size, picture.mode in _GREY_MODES
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(f"Cannot read the picture {name}. Mend or remove it.") from error

    headers = np.array([load(index) for index in range(len(files))])
    typical = np.median(headers[:, :2], axis=0)
    fitted = np.maximum(1, typical * min(1, MAX_SIDE / typical.max())).round()
    width, height = (side, side) if side else (int(fitted[0]), int(fitted[1]))
    mode = "L" if headers[:, 2].all() else "RGB"
    shape = (len(files), len(mode), height, width)
    limits.require_within("The input", int(np.prod(shape)), limits.MAX_PIXEL_VALUES, "pixel values")
    pixels = np.empty(shape, np.uint8)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda index: load(index, mode), range(len(files))))
    return pixels


def _pixels(picture: Image.Image, mode: str, size: tuple[int, int]) -> np.ndarray:
    picture = ImageOps.exif_transpose(picture)
    if picture.mode == "I;16":  # `convert` would clip these to white.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(
            Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")
        )
    resized = picture.convert(mode).resize(size, Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(resized)).transpose(2, 0, 1)
