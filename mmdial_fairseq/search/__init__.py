"""Beam search and sampling over any backbone."""
