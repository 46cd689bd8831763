"""A simulated hall on which the modes are run side by side."""
