"""The role and type of each column. This is the only place that guesses."""
