"""Data sources: how they are described, found, read and cleaned."""
