"""Models that give one loss for each row."""
