"""Tables, chat logs, subtitles and videos, rewritten in the raw OpenViDial layout."""
