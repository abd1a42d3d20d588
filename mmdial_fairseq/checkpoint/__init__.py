"""Checkpoints: what they remember, how they are loaded, and how training starts from one."""
