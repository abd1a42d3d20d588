"""From an OpenViDial RAW folder to DATA."""
