"""Puts each video, with all its rows, in one split."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from clipmill.hashing import digest
from clipmill.recipe.curation import Share
from clipmill.rejections import Reason, Rejected, Rejection, Stage
from clipmill.rows import WHOLE_VIDEO, Row


def assign_split(
    rows: Sequence[Row], content_hash: str, rule: str | tuple[Share, ...], settled: str | None = None
) -> Iterator[Row | Rejection]:
    """`rows` are those of one video. `settled` is the side that it is already on."""
    if isinstance(rule, str):
        return _by_column(rows, rule, settled)
    # Where rows name parts of a video, their ids may be the parts', and a later append may bring others.
    identity = rows[0].source_id if [row.span for row in rows] == [WHOLE_VIDEO] else content_hash
    return (replace(row, split=settled or draw(identity, rule)) for row in rows)


def draw(identity: str, shares: Sequence[Share]) -> str:
    """By hash alone, so that no other video's coming or going can move this one."""
    lot = int(digest("split", identity)[:13], 16) / 16**13
    ends = accumulate(share.weight for share in shares)
    return next((share.split for share, end in zip(shares, ends, strict=True) if lot < end), shares[-1].split)


def _by_column(rows: Sequence[Row], column: str, first: str | None) -> Iterator[Row | Rejection]:
    for row in sorted(rows, key=lambda row: row.order):
        name = str(row.meta.get(column, "")).strip()
        first = first or name
        if name and name == first:
            yield replace(row, split=name)
        else:
            problem = (
                f"is {name!r}, but an earlier row puts this video in {first!r}"
                if name
                else "is empty or missing"
            )
            yield row.rejected(Stage.CURATE, Rejected(Reason.NO_SPLIT, f"the column {column!r} {problem}"))
