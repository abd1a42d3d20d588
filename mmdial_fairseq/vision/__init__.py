"""From pixels to features, and from videos and chat logs to a raw corpus."""
