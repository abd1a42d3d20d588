"""Scoring candidates: the terms of MI, reranking, ranking options, and N-best files."""
