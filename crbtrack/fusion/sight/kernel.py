"""How the pixel loops are compiled."""

import numba

# Free of the GIL, so that cameras run side by side; NumPy's error model leaves out the checks on division.
kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
