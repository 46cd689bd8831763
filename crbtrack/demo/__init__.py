"""A simulated hall and office in which the modes are run side by side."""
