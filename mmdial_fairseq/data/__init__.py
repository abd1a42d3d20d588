"""Reading a prepared directory, and batching it."""
