"""Identities across cameras and routers."""
