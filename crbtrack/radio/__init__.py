"""Measurement and noise models, the Fisher information and the position solver."""
