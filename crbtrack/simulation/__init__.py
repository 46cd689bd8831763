"""Simulated walks, readings, scenes and CSI."""
