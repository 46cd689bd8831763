"""How the pixel loops are compiled."""

from crbtrack.compiling import compiled

# NumPy's error model leaves out the checks on division.
kernel = compiled(error_model="numpy")
