"""The benchmark data sets, and the sources that power studies draw from."""
