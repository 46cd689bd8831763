"""The built-in ECO, and adapters for OpenCV's and pytracking's trackers."""
