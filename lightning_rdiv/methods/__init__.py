"""The two-sample tests, one to a file."""
