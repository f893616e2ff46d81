"""One progressive frame for each interlaced one."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import av

from clipmill.video.filters import Chain, kind_of


def deinterlace(frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """The filter looks at each frame's neighbours, so it must be given the whole video."""
    for _, alike in groupby(frames, kind_of):
        chain = None
        for number, frame in enumerate(alike):
            chain = chain or Chain(frame, [("bwdif", "mode=send_frame:deint=interlaced")])
            frame.pts = number
            yield from chain.feed(frame)
        if chain:
            yield from chain.feed(None)
