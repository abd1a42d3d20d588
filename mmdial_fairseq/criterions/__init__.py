"""The criterions that fairseq registers."""
