"""Says what was read."""

from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from lightning_rdiv.data.merged import Merged


def describe_inputs(merged: Merged) -> dict[str, Any]:
    return {
        "samples": [{"name": sample.name, "rows": len(sample)} for sample in merged.samples],
        "numeric": merged.numeric_columns,
        "categorical": merged.text_columns,
        "image_shape": None if merged.images is None else list(merged.images.shape[1:]),
        "target": None if merged.labels is None else merged.labels.name,
        "groups": None if merged.groups is None else int(merged.groups.max()) + 1,
        "left_out": merged.left_out,
    }


def fingerprints(merged: Merged) -> list[str]:
    """A digest of the values that were used, for each sample."""
    table = pd.concat([merged.inputs, merged.labels], axis=1)
    digests = []
    for side in range(len(merged.samples)):
        rows, digest = merged.side == side, blake2b(digest_size=8)
        if table.shape[1]:
            digest.update(pd.util.hash_pandas_object(table[rows], index=False).to_numpy().tobytes())
        if merged.images is not None:
            digest.update(np.ascontiguousarray(merged.images[rows]).data)
        digests.append(digest.hexdigest())
    return digests
