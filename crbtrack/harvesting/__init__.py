"""Labelled clips from a run, for training an appearance model: the tags are the labels."""
