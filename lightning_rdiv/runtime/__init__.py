"""Devices, seeds and the Lightning Trainer."""
