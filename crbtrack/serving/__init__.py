"""The live page and /metrics. The run posts to a `Board`; all other work is done on request, in a thread."""
