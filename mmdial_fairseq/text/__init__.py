"""Vocabularies and their tokenizers."""
