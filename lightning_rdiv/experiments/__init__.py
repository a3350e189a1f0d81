"""Studies and sweeps. They yield plain records and know nothing of tracking."""
