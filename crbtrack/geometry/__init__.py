"""Boxes, cameras, floor regions and their projection."""
