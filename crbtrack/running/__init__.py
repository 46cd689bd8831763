"""The loops that feed recordings or live sources to a tracker and keep its results."""
