"""Finding, reading and running users' neural networks: what detectors and appearance models share."""
