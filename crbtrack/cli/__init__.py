"""Thin commands over the library. Each imports its work when run, so that --help is quick."""
