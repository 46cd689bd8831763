"""The built-in ECO tracker, after Danelljan et al., "Efficient Convolution Operators for Tracking" (2017)."""

from crbtrack_trackers.eco.tracker import Eco

__all__ = ["Eco"]
