"""A chain of FFmpeg filters for frames of one kind."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import av
import av.filter

from clipmill.rejections import Reason, Rejected

Step = tuple[str, str]  # a filter's name and arguments


def kind_of(frame: av.VideoFrame) -> tuple[object, ...]:
    """Frames of different kinds need different chains."""
    return frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range, frame.color_trc


@contextmanager
def converting(frame: av.VideoFrame) -> Iterator[None]:
    """A kind of frame that FFmpeg's filters refuse is the video's fault."""
    try:
        yield
    except av.FFmpegError as error:
        raise Rejected(
            Reason.UNREADABLE, f"its {frame.format.name} frames cannot be converted: {error}"
        ) from None


class Chain:
    def __init__(self, like: av.VideoFrame, steps: Sequence[Step]) -> None:
        self._graph = av.filter.Graph()
        self._graph.threads = 1
        source = self._graph.add(
            "buffer",
            f"video_size={like.width}x{like.height}:pix_fmt={like.format.name}:time_base=1/1000:pixel_aspect=1/1"
            f":colorspace={like.colorspace}:range={like.color_range}",
        )
        filters = [self._graph.add(name, arguments or None) for name, arguments in steps]
        self._graph.link_nodes(source, *filters, self._graph.add("buffersink")).configure()

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        """For chains that answer each frame at once."""
        self._graph.vpush(frame)
        return self._graph.vpull()

    def feed(self, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
        """The frames that are ready after this one; None ends the stream."""
        self._graph.vpush(frame)
        while True:
            try:
                yield self._graph.vpull()
            except (av.BlockingIOError, av.EOFError):
                return
