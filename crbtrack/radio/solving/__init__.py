"""The solver's compiled loops, and the tables that they read. Importing any of them imports numba.

A vector is a tuple (x, y), and a symmetric 2 by 2 matrix is a tuple (xx, xy, yy). The loops are compiled on
the assumption that every number is finite, so NaN and infinity must never be passed in.
"""
