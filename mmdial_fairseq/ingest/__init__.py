"""Videos with subtitles, and chat logs, rewritten in the raw OpenViDial layout."""
