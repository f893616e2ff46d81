import contextlib
import json
import shutil
from functools import partial

import pytest
from PIL import Image

import clipmill
from clipmill.compat.downsampler import Tree, mp4_names, tar_layout
from clipmill.exports.files import File
from tests.builds import files_in
from tests.compat.running import keys, members, played, refused, run, visible
from tests.videos import frame_numbers, numbered_video


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    root = folder / "data/videos"
    numbered_video(root / "a/wide.mp4", 60, width=160, height=90)
    numbered_video(root / "top.MOV", 29, fps=8)
    numbered_video(root / "a/b/blink.v1.mp4", 2)
    numbered_video(root / "a/same.mp4", 8, first=100)
    numbered_video(root / "c/same.mp4", 8, first=200)
    (root / "a/wide.txt").write_text("a caption")
    (root / "c/bad.mp4").write_bytes(b"no video")
    Image.new("RGB", (8, 8)).save(root / "a/wide.jpg")
    return folder


@pytest.fixture(scope="module")
def printed(work):
    with contextlib.chdir(work):
        return run("downsample", "--root_dir", "data/videos/", "--size", 50)


@pytest.fixture
def clips(work, printed):
    return members(work / "outputs/data/videos.00.tar")


def test_a_clip_has_the_true_rate_even_sides_and_frames_on_time(clips):
    frames, rate = played(clips["wide.mp4"])
    assert (rate, frames.shape) == (8, (16, 50, 88, 3))
    assert frame_numbers(frames) == [n * 30 // 8 for n in range(16)]


def test_no_frame_is_lost_at_the_same_rate_or_from_a_blink(clips):
    assert frame_numbers(played(clips["top.mp4"])[0]) == list(range(29))
    assert frame_numbers(played(clips["blink.mp4"])[0]) == [0]


def test_videos_of_one_name_stay_apart_and_can_be_traced(work, clips):
    records = map(json.loads, (work / "outputs/data/videos.keys.jsonl").read_text().splitlines())
    by_source = {record["source_id"]: record for record in records}
    firsts = [frame_numbers(played(clips[by_source[f"{n}/same.mp4"]["key"] + ".mp4"])[0])[0] for n in "ac"]
    assert (len(clips), firsts) == (5, [100, 200])
    assert by_source["a/wide.mp4"]["caption"] == "a caption"


def test_bad_videos_and_thumbnails_are_reported(printed):
    assert "1 unreadable" in printed
    assert "it is a still image" in printed


def test_tars_roll_over_once_full(work, printed):
    dataset = clipmill.open_dataset(next(work.glob("outputs/.clipmill/*/cache")))
    layout = partial(tar_layout, dataset, Tree("/v", "v", "/out"))
    names = [file.name for file in layout(tar_bytes=1) if isinstance(file, File)]
    assert names == [*(f"v.0{n}.tar" for n in range(5)), "v.json", "v.keys.jsonl"]
    assert keys(work / "outputs/data/videos.00.tar")[0] == "blink"


def test_names_that_give_one_id_are_reported(tmp_path):
    for first, name in enumerate(["caf\u00e9.mp4", "cafe\u0301.mp4"]):
        numbered_video(tmp_path / "videos" / name, 8, first=first)
    printed = run("downsample", "--root_dir", tmp_path / "videos", "--output_dir", tmp_path / "out")
    assert "1 duplicate_id" in printed


def test_files_mirror_an_absolute_root_and_outlive_their_sources(work, clips, tmp_path):
    root = shutil.copytree(work / "data/videos", tmp_path / "videos")
    sources, out = files_in(root), root / "small"
    flags = ["--root_dir", root, "--output_dir", out, "--size=50", "--output_format=files"]
    run("downsample", *flags)
    copies = out / root.relative_to("/")
    assert sorted(visible(copies)) == [
        "a/b/blink.v1.mp4",
        "a/same.mp4",
        "a/wide.mp4",
        "c/same.mp4",
        "top.mp4",
    ]
    assert (copies / "a/wide.mp4").read_bytes() == clips["wide.mp4"]
    assert sources.items() <= files_in(root).items()

    before = visible(out)
    shutil.rmtree(root / "a")
    assert "Decoded 0 of" in run("downsample", *flags)
    assert visible(out) == before
    assert refused("downsample", *flags, "--fps=4").endswith(
        "is now 4. Choose another folder, or add --overwrite"
    )


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--root_dir=data", "--output_dir=.", "--output_format=files"], "among the source videos"),
        (["--root_dir=nowhere"], "is not a folder"),
        (["--root_dir=data", "--output_format=zip"], "invalid choice"),
        (["--root_dir=data", "--fps=0"], "positive rate"),
        ([], "--root_dir"),
    ],
)
def test_wrong_usage(work, flags, told):
    with contextlib.chdir(work):
        assert told in refused("downsample", *flags)


def test_a_builds_error_names_this_commands_flags(tmp_path):
    (tmp_path / "empty").mkdir()
    told = refused("downsample", "--root_dir", tmp_path / "empty", "--output_dir", tmp_path / "out")
    assert told == f"--root_dir {tmp_path}/empty holds no videos"


def test_a_root_never_leads_out_of_the_output(work):
    with contextlib.chdir(work / "data/videos/a"):
        assert [Tree.of(root, "/out").stem for root in ("../c", ".", "..")] == ["c", "a", "videos"]


def test_other_containers_become_mp4_without_a_clash():
    paths = ["a.mov", "a.mp4", "a.mov.mp4", "b.avi", "c.avi", "c.mkv"]
    assert mp4_names(paths) == ["a.mov.mp4.mp4", "a.mp4", "a.mov.mp4", "b.mp4", "c.avi.mp4", "c.mkv.mp4"]
