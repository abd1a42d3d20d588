"""Tables for terminals and papers, and self-contained HTML pages."""
