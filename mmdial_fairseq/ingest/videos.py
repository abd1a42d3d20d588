"""Subtitles as episodes, with the frames of their video if they have one."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from mmdial_fairseq.errors import require_extra
from mmdial_fairseq.ingest.episodes import Episode, Source, Turn
from mmdial_fairseq.ingest.speech import Cue
from mmdial_fairseq.ingest.subtitles import read_cues


@dataclass
class Video(Source):
    cues: list[Cue]  # one for each turn

    @property
    def has_images(self) -> bool:
        return True

    def images(self) -> Iterator[tuple[list[int], Image.Image]]:
        from mmdial_fairseq.ingest.frames import cue_frames

        return (([turn], frame) for turn, frame in cue_frames(self.path, self.cues))


def read_subtitles(subtitles: Path, video: Path | None, pause: float) -> Source:
    """A new episode begins after `pause` seconds without speech. Its id is its first time."""
    cues = read_cues(subtitles)
    episodes: list[Episode] = []
    silent_since = float("-inf")
    for cue in cues:
        if not episodes or cue.start - silent_since > pause:
            minutes, seconds = divmod(int(cue.start), 60)
            episodes.append(Episode([], f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"))
        episodes[-1].turns.append(Turn(cue.text, cue.speaker))
        silent_since = max(silent_since, cue.end)
    if video is None:
        return Source(subtitles, episodes)
    require_extra("av")
    return Video(video, episodes, cues)
