"""One person's footage from all the cameras of a run."""
