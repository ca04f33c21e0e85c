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
    """The frames wait until `finish`, because PyAV crashes if a file that is still open is collected."""

    def __init__(self, camera: Camera, rate_hz: float) -> None:
        self._camera, self._rate = camera, Fraction(rate_hz).limit_denominator(1001)
        self._format = "yuv444p" if camera.width % 2 or camera.height % 2 else "yuv420p"
        self._frames: list[av.VideoFrame] = []

    def add(self, image: Array) -> None:
        self._frames.append(av.VideoFrame.from_ndarray(image, "rgb24").reformat(format=self._format))

    def finish(self) -> bytes:
        with av.open(file := io.BytesIO(), "w", format="mp4") as container:
            stream = container.add_stream("libx264", self._rate, _H264)
            stream.width, stream.height, stream.pix_fmt = (
                self._camera.width,
                self._camera.height,
                self._format,
            )
            for frame in (*self._frames, None):
                container.mux(stream.encode(frame))
        return file.getvalue()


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
