"""Plain torch layers: no registry, no files."""
