"""Bounds over an area, sweeps and anchor placement."""
