"""Scoring tracks against labelled boxes, and positions against the true walk."""
