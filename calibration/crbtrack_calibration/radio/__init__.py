"""Fitting a site's radio to walks and surveys."""
