"""The frames that a video shows at given times."""

from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
from av.container import InputContainer
from PIL import Image

from mmdial_fairseq.console import notices
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.ingest.subtitles import Cue


def cue_frames(video: Path, cues: Sequence[Cue]) -> Iterator[tuple[int, Image.Image]]:
    """Yield each cue's index with the frame at its middle, in order of that time.

    A cue that starts after the video has ended is left out.
    """
    try:
        # A playlist can name other files and addresses: allow local files only.
        with av.open(str(video.absolute()), options={"protocol_whitelist": "file"}) as container:
            if not container.streams.video:
                raise InputError(f"{video}: no video stream. Leave this file out.")
            yield from _frames(container, cues)
    except av.FFmpegError as error:
        raise InputError(
            f"{video}: {error.strerror}. Expected a whole video: replace it or leave it out."
        ) from error


def _frames(container: InputContainer, cues: Sequence[Cue]) -> Iterator[tuple[int, Image.Image]]:
    stream = container.streams.video[0]
    stream.thread_type = "AUTO"
    zero = (container.start_time or 0) / av.time_base  # subtitles count from the first packet
    wanted = deque(sorted((zero + (c.start + c.end) / 2, index) for index, c in enumerate(cues)))
    shown, now = None, 0.0
    for frame in _decode_towards(container, wanted):
        now = now if frame.time is None else frame.time
        while wanted and now > wanted[0][0]:
            yield wanted.popleft()[1], _as_displayed(shown or frame, stream)
        if not wanted:
            return
        shown = frame
    within = [index for _, index in wanted if zero + cues[index].start <= now]
    late = len(wanted) - len(within)
    if 2 * late > len(cues):
        raise InputError(
            f"{container.name} ends before {late:,} of its {len(cues):,} cues. It is cut off, or "
            "the subtitles are another film's: replace one of them, or leave it out."
        )
    if late:
        notices.print(f"{container.name} ends before {late:,} cue(s), which get no image.")
    if shown:
        yield from ((index, _as_displayed(shown, stream)) for index in within)


def _decode_towards(
    container: InputContainer, wanted: deque[tuple[float, int]]
) -> Iterator[av.VideoFrame]:
    """Decode only from the last key frame before each wanted time.

    Seeking would do the same, but lands past its target in some containers.
    """
    stream = container.streams.video[0]
    held: list[av.Packet] = []
    for packet in container.demux(stream):
        target = wanted[0][0] / stream.time_base
        if held and packet.is_keyframe and packet.pts is not None and packet.pts <= target:
            held.clear()
            stream.codec_context.flush_buffers()
        held.append(packet)
        if packet.dts is None or packet.dts > target:
            for needed in held:
                yield from stream.decode(needed)
            held.clear()


def _as_displayed(frame: av.VideoFrame, stream: av.VideoStream) -> Image.Image:
    """With square pixels (a DVD's are not) and upright (a phone's frames are not)."""
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    return frame.to_image(width=width, height=frame.height).rotate(frame.rotation, expand=True)
