"""Studies of trained models and of what they generated."""
