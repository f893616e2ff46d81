import math
from collections import Counter

import pytest

from clipmill import Recipe, RecipeError
from clipmill.curation.filters import filter_clip, filter_row
from clipmill.curation.splits import assign_split, draw
from clipmill.rows import Row, Span


def settings(**flags):
    return Recipe.from_values(flags).curation


@pytest.mark.parametrize(
    ("where", "passes"),
    [
        ("score>=5", True),
        ("score>10", False),
        ("meta_score=10.0,kind!=a", True),
        ("kind=b, c", True),
        ("kind>1", False),
        ("absent>1", False),
        ("absent!=1", True),
        ("label==cat", True),
        ("safe=true", True),
        ("views>=500", True),
        ("ratio<2", True),
        ("id=1234567890123456788", False),
    ],
)
def test_conditions_on_columns(where, passes):
    row = Row(
        "a",
        "/a",
        label="cat",
        meta={
            "score": "10",
            "kind": "b, c",
            "safe": True,
            "views": "12,000",
            "ratio": "1,5",
            "id": "1234567890123456789",
        },
    )
    assert (filter_row(row, settings(where=where).where) is None) == passes


def test_a_bound_is_inclusive_and_nan_passes_none():
    bounds = settings(scorer="a:b", min_score=1, max_score=2)
    assert [filter_clip({"score": value}, bounds) is None for value in (0.9, 1, 2, 2.1, math.nan)] == [
        0,
        1,
        1,
        0,
        0,
    ]


@pytest.mark.parametrize(
    "flags",
    [
        {"where": "score"},
        {"where": "a>b"},
        {"split": "a=0.5,b=0.2"},
        {"min_fps": 9, "max_fps": 8},
        {"min_score": 1},
    ],
)
def test_wrong_usage(flags):
    with pytest.raises(RecipeError, match=f"--{next(iter(flags))}"):
        settings(**flags)


def test_shares_are_met_in_whatever_order_they_are_written():
    shares = settings(split="val=0.1,train=0.9").split
    assert shares == settings(split={"train": 0.9, "val": 0.1}).split
    assert Counter(draw(f"{n}.mp4", shares) for n in range(20_000))["val"] == pytest.approx(2000, rel=0.06)


def test_parts_of_a_video_stay_together_whatever_their_ids():
    shares = settings(split="a=0.5,b=0.5").split
    parts = [Row(f"clip{n}", "/v.mp4", Span(n, n + 1)) for n in range(30)]
    assert len({row.split for part in parts for row in assign_split([part], "content", shares)}) == 1


def test_a_column_cannot_put_a_video_on_both_sides():
    rows = [
        Row("a", "/a", meta=meta, order=(0, n))
        for n, meta in enumerate([{"set": "val"}, {"set": "train"}, {}])
    ]
    kept, *rejected = assign_split(rows, "", settings(split="Set").split)
    assert (kept.split, [rejection.reason for rejection in rejected]) == ("val", ["no_split"] * 2)
