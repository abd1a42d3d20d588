"""Small videos in which every frame shows its own number."""

import av
import numpy as np
import pysubs2
from PIL import Image

FPS = 10
BITS = 10


def write_video(path, seconds, *, codec="libx264", options=None, start=0, first=0):
    """The frame's number is written in binary, as black and white columns."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=FPS, options={"g": "12", **(options or {})})
        stream.width, stream.height, stream.pix_fmt = 16 * BITS, 96, "yuv420p"
        for number in range(seconds * FPS):
            columns = np.repeat([255 * (first + number >> bit & 1) for bit in range(BITS)], 16)
            pixels = np.broadcast_to(columns.astype(np.uint8)[None, :, None], (96, 16 * BITS, 3))
            frame = av.VideoFrame.from_ndarray(pixels.copy(), format="rgb24")
            frame.pts = number + start * FPS
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def frame_number(image):
    row = np.asarray(image.convert("L").resize((BITS, 1), Image.Resampling.BOX))[0]
    return sum(int(value > 127) << bit for bit, value in enumerate(row))


def write_subtitles(path, cues):
    subtitles = pysubs2.SSAFile()
    for start, end, text in cues:
        subtitles.append(pysubs2.SSAEvent(round(1000 * start), round(1000 * end), text))
    subtitles.save(str(path))
