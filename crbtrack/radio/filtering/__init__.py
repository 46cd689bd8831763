"""One tag's particle filter: its motion, its likelihood and the monitoring of its integrity."""
