"""Which source frames make each clip of a span."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from clipmill import limits
from clipmill.recipe.clips import ClipSettings, Form
from clipmill.rejections import Reason, Rejected
from clipmill.rows import Span
from clipmill.video.timeline import Integers, Timeline

ROUNDING_SECONDS = Fraction(1, 1000)  # containers round their timestamps


@dataclass(frozen=True)
class Cut:
    position: int  # its first frame's place among the span's output frames
    frame_indices: tuple[int, ...]
    start_seconds: float
    end_seconds: float
    fps: float


def cut_span(timeline: Timeline, span: Span, settings: ClipSettings) -> Iterator[Cut]:
    start, end = _bounds(timeline, span)
    frames = _resample(timeline, start, end, settings.fps) if settings.fps else _between(timeline, start, end)
    found = windows(len(frames), settings)
    if not found:
        rate = f" at {float(settings.fps):g} fps" if settings.fps else ""
        detail = (
            f"{len(frames)} frames{rate} ({float(end - start):.2f} s), the clip needs {settings.shortest}"
        )
        raise Rejected(Reason.TOO_SHORT, detail)
    for window in found:
        chosen = frames[window.start : window.stop].tolist()
        if fps := settings.fps:
            first, last = start + window.start / fps, min(end, start + window.stop / fps)
        else:
            first, last = timeline.seconds(chosen[0]), timeline.seconds(chosen[-1] + 1)
            fps = timeline.rate or len(chosen) / (last - first)
        padding = chosen[-1:] * (len(window) - len(chosen))
        yield Cut(window.start, (*chosen, *padding), float(first), float(last), float(fps))


def windows(count: int, settings: ClipSettings) -> list[range]:
    """The clips among `count` output frames. One that reaches past them repeats the last."""
    if not count:
        return []
    cap = settings.max_frames or math.inf
    if isinstance(settings.frames, tuple):
        lengths = [length for length in settings.frames if length <= cap]
        length = max((length for length in lengths if length <= count), default=lengths[0])
        return _fixed_windows(count, length, settings.stride or length, settings.tail)
    form = settings.frames or Form(1, 0)
    length = form.at_least(count) if settings.tail == "repeat" else count
    length = form.at_most(int(min(length, cap)))
    return [range(length)] if length else []


def _fixed_windows(count: int, length: int, stride: int, tail: str) -> list[range]:
    whole = [range(start, start + length) for start in range(0, count - length + 1, stride)]
    start = len(whole) * stride
    has_new_frames = start < count and (not whole or whole[-1].stop < count)
    if tail == "drop" or not has_new_frames:
        return whole
    return [*whole, range(start, start + length if tail == "repeat" else count)]


def _bounds(timeline: Timeline, span: Span) -> tuple[Fraction, Fraction]:
    """An end past the video's is cut to it: annotations often overshoot."""
    start = Fraction(str(span.start_seconds))
    if start >= timeline.end_seconds:
        detail = f"the span starts at {span.start_seconds:g} s, the video ends at {float(timeline.end_seconds):g} s"
        raise Rejected(Reason.SPAN_OUTSIDE_VIDEO, detail)
    if span.end_seconds is None:
        return start, timeline.end_seconds
    return start, min(timeline.end_seconds, Fraction(str(span.end_seconds)))


def _between(timeline: Timeline, start: Fraction, end: Fraction) -> Integers:
    """The frames that appear in that time."""
    first, stop = np.searchsorted(
        timeline.ticks,
        [math.ceil((time - ROUNDING_SECONDS) / timeline.tick_seconds) for time in (start, end)],
    )
    return np.arange(first, len(timeline) if end == timeline.end_seconds else stop)


def _resample(timeline: Timeline, start: Fraction, end: Fraction, fps: Fraction) -> Integers:
    """The frame on screen at each `start + k / fps`, in exact arithmetic."""
    count = math.ceil((end - start) * fps)
    limits.check(count, limits.FRAMES_A_SPAN, "output frames")
    first, step = (start + ROUNDING_SECONDS) / timeline.tick_seconds, 1 / (fps * timeline.tick_seconds)
    scale = math.lcm(first.denominator, step.denominator)
    scaled = range(int(first * scale), int((first + count * step) * scale), int(step * scale))
    ticks = np.fromiter((time // scale for time in scaled), np.int64, count)
    return np.searchsorted(timeline.ticks, ticks, "right") - 1
