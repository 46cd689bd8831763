"""Wireless-assisted visual tracking."""
