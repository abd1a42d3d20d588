"""Metrics as pure functions of per-sentence or per-round statistics."""
