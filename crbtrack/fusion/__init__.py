"""The belief about each tag, the evidence that updates it, and the tracker protocol."""
