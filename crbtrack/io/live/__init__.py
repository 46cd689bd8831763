"""Live input and output: cameras, brokers and pipes."""
