"""NannyML's two monitors on a folder of streams, for `scripts/benchmark.py streams`.

NannyML pins older libraries, so this runs in another environment: pip install nannyml statsmodels
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import pandas as pd


def main(folder: Path) -> None:
    os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"
    import nannyml

    monitors = {
        "NannyML, by column": nannyml.UnivariateDriftCalculator,
        "NannyML, reconstruction": nannyml.DataReconstructionDriftCalculator,
    }
    runs: dict[str, list[Any]] = {name: [] for name in monitors}
    for paths in zip(
        *(sorted(folder.glob(f"*-{n}.*")) for n in ("reference", "current")), strict=True
    ):
        reference, current = (pd.read_parquet(path) for path in paths)
        columns = list(reference.columns.drop("day"))
        for name, monitor in monitors.items():
            start = time.process_time()
            fitted = monitor(columns, timestamp_column_name="day", chunk_period="D").fit(reference)
            days = fitted.calculate(current).filter(period="analysis").to_df(multilevel=False)
            alarmed = days.filter(like="_alert").any(axis=1)
            starts = days.loc[alarmed, "chunk_start_date"].astype(str).tolist()
            runs[name].append([starts, time.process_time() - start])
    print(json.dumps(runs))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
