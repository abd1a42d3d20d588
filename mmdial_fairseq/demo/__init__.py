"""Generated corpora with known answers."""
