"""A camera's lens, pose and clock from an ordinary recording of people, some of whom wear tags."""
