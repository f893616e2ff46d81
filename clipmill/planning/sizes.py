"""The size of a video's clips."""

import math
from functools import cache

from clipmill.recipe.clips import ClipSettings, Size

_BUCKET_CELL = 16
# Few enough that batches fill, and close enough that a crop takes about a tenth at most.
_WIDE_ASPECTS = (3, 21 / 9, 2, 16 / 9, 3 / 2, 4 / 3, 8 / 7)


def clip_size(shown: Size, settings: ClipSettings, multiple: int = 1) -> Size:
    """`multiple` is what a VAE needs of each side; it rounds only sides that no flag names."""
    if isinstance(settings.size, Size):
        return settings.size
    if settings.buckets:
        given = settings.buckets
        return nearest(
            shown,
            aspect_buckets(given, math.lcm(_BUCKET_CELL, multiple)) if isinstance(given, int) else given,
        )
    if settings.size:
        scale, cell = settings.size / min(shown.width, shown.height), math.lcm(2, multiple)
        return Size(_round(shown.width * scale, cell), _round(shown.height * scale, cell))
    return Size(*(max(multiple, side - side % multiple) for side in (shown.width, shown.height)))


def nearest(shown: Size, buckets: tuple[Size, ...]) -> Size:
    """By aspect. Among buckets of one aspect, the nearest in area."""

    def distance(bucket: Size) -> tuple[float, float]:
        wider, taller = math.log(bucket.width / shown.width), math.log(bucket.height / shown.height)
        return round(abs(wider - taller), 9), abs(wider + taller)

    return min(buckets, key=distance)


@cache
def aspect_buckets(side: int, cell: int) -> tuple[Size, ...]:
    wide = [_bucket(side, aspect, cell) for aspect in _WIDE_ASPECTS]
    square = Size(_round(side, cell), _round(side, cell))
    return tuple(dict.fromkeys([*wide, square, *(Size(size.height, size.width) for size in reversed(wide))]))


def _bucket(side: int, aspect: float, cell: int) -> Size:
    height = _round(side / math.sqrt(aspect), cell)
    return Size(_round(height * aspect, cell), height)


def _round(side: float, cell: int) -> int:
    return max(1, round(side / cell)) * cell
