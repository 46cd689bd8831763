"""One camera's work: finding and following people in its frames, knowing nothing of tags."""
