"""The frames that a player shows at given times."""

from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import PictureType
from PIL import Image

from mmdial_fairseq.console import notices
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.ingest.speech import Cue

# A clock that moves further between two packets has been reset. FFmpeg's own limits, in seconds.
BACK, FORWARD = 0.1, 10
HELD = 2000  # packets that may wait to be decoded or skipped
_STILLS = ("image2", "_pipe", "tty", "bin", "gif")  # FFmpeg plays even pictures and text files


def is_video(path: Path) -> bool:
    try:
        with _open(path) as container:
            return bool(_stream(container)) and not container.format.name.endswith(_STILLS)
    except av.FFmpegError:
        return False


def cue_frames(video: Path, cues: Sequence[Cue]) -> Iterator[tuple[int, Image.Image]]:
    """Yield each cue's index with the frame at its middle, in order of that time.

    A cue that starts after the video has ended is left out.
    """
    try:
        with _open(video) as container, _open(video) as again:
            stream, probe = _stream(container), _stream(again)
            if not (stream and probe):
                raise InputError(f"{video}: no video stream. Leave this file out.")
            yield from _frames(container, stream, probe, cues)
    except av.FFmpegError as error:
        raise InputError(
            f"{video}: {error.strerror}. Expected a whole video: replace it or leave it out."
        ) from error


def _open(video: Path) -> InputContainer:
    # A playlist can name other files and addresses: allow local files only.
    return av.open(str(video.absolute()), options={"protocol_whitelist": "file"})


def _stream(container: InputContainer) -> av.VideoStream | None:
    cover = av.stream.Disposition.attached_pic
    return next((s for s in container.streams.video if not s.disposition & cover), None)


def _frames(
    container: InputContainer, stream: av.VideoStream, probe: av.VideoStream, cues: Sequence[Cue]
) -> Iterator[tuple[int, Image.Image]]:
    stream.thread_type = "AUTO"
    avi = container.format.name == "avi"  # it stores no times of display, so they are guesses
    zero = (container.start_time or 0) / av.time_base  # subtitles count from the first packet
    wanted = deque(sorted((zero + (c.start + c.end) / 2, index) for index, c in enumerate(cues)))
    step = 1 / float(stream.guessed_rate or 25)
    shown, now, damaged = None, zero - step, 0
    for packet in _needed(_packets(container, stream, step), stream, probe, wanted):
        if packet is None:
            stream.codec_context.flush_buffers()
            shown = None
            continue
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:  # a player goes on
            damaged += 1
            continue
        for frame in frames:
            stamp = frame.dts if avi else frame.best_effort_timestamp
            now = now + step if stamp is None else float(stamp * (stream.time_base or 0))
            while wanted and now > wanted[0][0]:
                yield wanted.popleft()[1], _as_displayed(shown or frame, stream)
            shown = frame
        if not wanted:
            break
    if damaged:
        notices.print(f"{container.name} has {damaged:,} damaged frame(s). Check its images.")
    within = [index for _, index in wanted if zero + cues[index].start < now + step]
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


def _packets(container: InputContainer, stream: av.VideoStream, step: float) -> Iterator[av.Packet]:
    """On a clock that runs on where recordings were joined, as a player's does."""
    tick = float(stream.time_base or 1)
    broadcast = container.format.flags & av.format.Flags.ts_discont.value
    shift, last, end = 0, None, float("-inf")
    for packet in container.demux(stream):
        if packet.dts is not None:
            shown = packet.dts if packet.pts is None else packet.pts
            moved = 0 if last is None else (packet.dts - last) * tick
            if moved < -BACK or (broadcast and moved > FORWARD):
                shift = round(end - shown)
            last, end = packet.dts, max(end, shown + shift + (packet.duration or step / tick))
            packet.dts += shift
        if packet.pts is not None:
            packet.pts += shift
        yield packet


def _needed(
    packets: Iterator[av.Packet],
    stream: av.VideoStream,
    probe: av.VideoStream,
    wanted: deque[tuple[float, int]],
) -> Iterator[av.Packet | None]:
    """Those from the last key frame before each wanted time, and None where some are skipped.

    Seeking would do the same, but lands past its target in some containers.
    """
    held: list[av.Packet] = []
    key = 0
    for packet in packets:
        target = wanted[0][0] / float(stream.time_base or 1)
        if packet.is_keyframe and packet.pts is not None and packet.pts <= target:
            key = len(held)
        held.append(packet)
        if packet.dts is None or packet.dts > target or len(held) > HELD:
            if key and _stands_alone(held[key], probe):
                del held[:key]
                yield None
            yield from held
            held, key = [], 0


def _stands_alone(packet: av.Packet, probe: av.VideoStream) -> bool:
    """With intra refresh, a key frame renews only a strip of the picture."""
    try:
        frames = [*probe.codec_context.decode(packet), *probe.codec_context.decode(None)]
    except av.FFmpegError:
        frames = []
    probe.codec_context.flush_buffers()
    return any(frame.pict_type == PictureType.I and not frame.is_corrupt for frame in frames)


def _as_displayed(frame: av.VideoFrame, stream: av.VideoStream) -> Image.Image:
    """With square pixels (a DVD's are not), and turned and mirrored as the file asks."""
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    image = frame.to_image(width=width, height=frame.height)
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix and np.linalg.det(np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]) < 0:
        image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)  # `rotation` is the x axis's
    return image.rotate(frame.rotation, expand=True)
