"""A few consecutive frames of one camera as an MP4 file in memory."""

import io
from collections.abc import Generator
from fractions import Fraction

import av
from av.video.codeccontext import VideoCodecContext

from robot_rl.core.errors import InputError
from robot_rl.core.limits import MAX_IMAGE_SIDE
from robot_rl.core.spec import Camera
from robot_rl.core.types import Array

SEGMENT = 32
"""Frames in one video. Reading one of them means decoding those before it."""
_H264 = {"preset": "veryfast", "crf": "18", "threads": "1"}


class VideoEncoder:
    """Takes frames one at a time, and holds only what the codec needs of them."""

    def __init__(self, camera: Camera, rate_hz: float) -> None:
        self._file = io.BytesIO()
        self._container = av.open(self._file, "w", format="mp4")
        rate = Fraction(rate_hz).limit_denominator(1001)
        self._stream = stream = self._container.add_stream("libx264", rate, _H264)
        stream.width, stream.height = camera.width, camera.height
        stream.pix_fmt = "yuv444p" if camera.width % 2 or camera.height % 2 else "yuv420p"

    def add(self, image: Array) -> None:
        self._container.mux(self._stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))

    def finish(self) -> bytes:
        self._container.mux(self._stream.encode(None))
        self._container.close()
        return self._file.getvalue()


def decode_video(content: bytes) -> Generator[av.VideoFrame]:
    """The frames are not yet converted to RGB, so passing over one costs less."""
    try:
        with av.open(io.BytesIO(content), "r", format="mp4") as container:
            codec = next((stream.codec_context for stream in container.streams.video), None)
            if not isinstance(codec, VideoCodecContext) or codec.name != "h264":
                raise InputError("a stored video is not H.264")
            codec.thread_count, codec.options = (
                1,
                {"max_pixels": str(MAX_IMAGE_SIDE**2), "err_detect": "explode"},
            )
            yield from container.decode(video=0)
    except av.FFmpegError as error:
        raise InputError(f"a stored video is damaged: {error}") from error
