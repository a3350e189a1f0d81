"""Statistics on tensors. Nothing here knows about files, models or training."""
