"""One camera's work, behind the front-end protocol, and the protocol of the visual trackers that it wraps."""
