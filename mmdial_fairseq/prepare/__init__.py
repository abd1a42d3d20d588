"""From users' files to a prepared directory."""
