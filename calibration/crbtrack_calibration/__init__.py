"""Camera and radio calibration, and their commands."""
