"""OpenViDial: episodes of turns, each with its own image."""
