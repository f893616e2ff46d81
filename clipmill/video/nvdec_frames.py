"""Frames from an NVIDIA GPU's decoder."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from glob import glob

import av
from av.codec.hwaccel import HWAccel

from clipmill.rejections import Rejected
from clipmill.video.decode import decode_frames
from clipmill.video.info import DecoderUnfit, ProbeMismatch, VideoInfo


def nvdec_frames(path: str, info: VideoInfo, wanted: Sequence[int]) -> Iterator[av.VideoFrame]:
    if info.packets is None:
        raise DecoderUnfit("only frames that are known by their timestamps can be checked")
    try:
        yield from decode_frames(
            path, info, wanted, HWAccel("cuda", _device(), allow_software_fallback=False)
        )
    except (Rejected, ProbeMismatch, RuntimeError, av.FFmpegError) as error:  # the CPU judges the file
        raise DecoderUnfit(str(error)) from None


@cache
def _device() -> str:
    """Spreads the worker processes over the GPUs."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = len(visible.split(",")) if visible else len(glob("/dev/nvidia[0-9]*"))
    return str(os.getpid() % max(1, count))
