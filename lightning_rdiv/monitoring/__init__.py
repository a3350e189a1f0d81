"""Watches windows of data over time, with a bound on the chance of any false alarm."""
