"""Search and reranking."""
