"""Site files, tables, video and live sources."""
