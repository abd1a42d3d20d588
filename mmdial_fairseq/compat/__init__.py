"""Our workarounds for fairseq."""
