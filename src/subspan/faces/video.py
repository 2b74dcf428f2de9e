"""Video decoding, with FFmpeg through PyAV."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from subspan.exceptions import FileFormatError
from subspan.utils.extras import require_extra
from subspan.utils.files import PathLike

VIDEO_SUFFIX_PATTERN = re.compile(r"(?i)\.(3gp|avi|m2?ts|m4v|mkv|mov|mp4|mpe?g|ogv|webm|wmv)")
FRAMES_PER_SECOND = 5  # the frames in between are nearly identical
SEEK_MARGIN_SECONDS = 12  # in MPEG-TS, decoding starts only at the next key frame
MAX_MISSING_SECONDS = 1  # of the declared duration, which some formats only estimate


def is_video(path: PathLike) -> bool:
    """Return whether `path` has the suffix of a video format."""
    return bool(VIDEO_SUFFIX_PATTERN.fullmatch(Path(path).suffix))


def iter_sampled_frames(
    path: PathLike, frame_rate: float = FRAMES_PER_SECOND, start: float = 0
) -> Iterator[tuple[float, Image.Image]]:
    """Yield (seconds, RGB frame as a player shows it) from a video, at up to `frame_rate`.

    The first frame is the one at `start` seconds, or the next. If only a part of the file can be
    decoded, this warns after the last frame.
    """
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no video file at {path}.")
    require_extra("photos", "av", "Reading a video")
    import av

    last_interval = None
    with Path(path).open("rb") as file:
        try:
            # With no protocol allowed, a playlist cannot make FFmpeg open another file or a URL.
            options = {"protocol_whitelist": "none"}
            with av.open(file, "r", options=options) as container:
                stream = container.streams.best("video")
                has_decoder = stream is not None and stream.cctx is not None
                if (offset := int((start - SEEK_MARGIN_SECONDS) * av.time_base)) > 0:
                    container.seek(offset + (container.start_time or 0))
                for time, frame in _decode_frames(container, stream, path) if has_decoder else ():
                    interval = int(round(time * frame_rate, 3))
                    if time >= start and interval != last_interval:
                        last_interval = interval
                        yield time, _display_frame(frame, stream)
        except (av.FFmpegError, OSError) as error:  # an OSError is from a seek outside the file
            raise FileFormatError(f"{path}: corrupt, or not a video ({error.strerror}).") from None
    if last_interval is None:
        raise FileFormatError(f"{path}: corrupt, or has no video that FFmpeg can decode.")


def _decode_frames(container: Any, stream: Any, path: PathLike) -> Iterator[tuple[float, Any]]:
    """Yield (seconds since the start, frame) for each frame, and warn if any data is lost."""
    import av

    start, period = (container.start_time or 0) / av.time_base, 1 / float(stream.guessed_rate or 25)
    stream.cctx.thread_type = "AUTO"
    time, end, is_corrupt = -period, 0.0, False
    for packet in container.demux():
        is_corrupt |= packet.is_corrupt and packet.stream is stream
        if packet.pts is not None:  # of any stream, since the sound may outlast the picture
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        try:
            frames = packet.decode() if packet.stream is stream else []
        except av.FFmpegError:
            frames, is_corrupt = [], True
        for frame in frames:
            time = time + period if frame.time is None else max(frame.time - start, 0)
            yield time, frame
    duration = (container.duration or 0) / av.time_base
    if time >= 0 and (is_corrupt or max(end, time + period) < duration - MAX_MISSING_SECONDS):
        message = f"{path} is corrupt or truncated. Its last readable frame is at {time:.1f} s."
        warnings.warn(message, stacklevel=2)


def _display_frame(frame: Any, stream: Any) -> Image.Image:
    """Convert a frame to RGB with square pixels, rotated and mirrored by its display matrix."""
    width = max(round(frame.width * (stream.sample_aspect_ratio or 1)), 1)
    pixels = frame.to_ndarray(width=width, format="rgb24")
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        # FFmpeg shows the point (x, y) at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return Image.fromarray(pixels)
