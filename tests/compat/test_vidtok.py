import numpy as np
import pytest
import torch
from PIL import Image

from clipmill import DatasetError, RecipeError
from clipmill.compat.vidtok import VidTokDataset, VidTokValDataset
from tests.builds import build
from tests.compat.running import played, run
from tests.videos import frame_numbers, numbered_video, write_video


def params(frames=5, fps=8, height=24, width=24):
    return {"input_height": height, "input_width": width, "sample_num_frames": frames, "sample_fps": fps}


def shown(item):
    return frame_numbers((item["jpg"].permute(1, 2, 3, 0) + 1) * 127.5)


def listed(root, *names):
    (root / "meta.csv").write_text("videos,note\n" + "".join(f"{name},\n" for name in names), "utf-8-sig")
    return root / "meta.csv"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vidtok")
    numbered_video(folder / "good/vidéo.mp4", 45)
    numbered_video(folder / "good/slow.mp4", 4, fps=3, first=100)
    numbered_video(folder / "short.mp4", 6)
    (folder / "bad.mp4").write_bytes(b"no video")
    return folder


@pytest.fixture(scope="module")
def dataset(root, tmp_path_factory):
    return build(root / "good", tmp_path_factory.mktemp("dataset"), fps=8, frames=9, size="48x48")


def test_an_item_is_evenly_spaced_at_the_asked_rate(root):
    items = VidTokDataset(root, listed(root, "good/vidéo.mp4", "good/slow.mp4"), params(), start_index=0)
    assert (items[0]["jpg"].shape, items[0]["jpg"].dtype) == ((3, 5, 24, 24), torch.float32)
    assert (items[0]["path"], list(items[0])) == (str(root / "good/vidéo.mp4"), ["jpg", "path"])
    assert [shown(item) for item in items] == [[0, 3, 7, 11, 15], [100, 100, 100, 101, 101]]


@pytest.mark.parametrize(("fps", "starts"), [(3, 5), (None, 41)])
def test_random_starts_reach_every_whole_window(root, fps, starts):
    items = VidTokDataset(root, listed(root, "good/vidéo.mp4"), params(fps=fps))
    torch.manual_seed(0)
    windows = {tuple(shown(items[0])) for _ in range(30)}
    possible = {tuple(range(start, 45, 10 if fps else 1))[:5] for start in range(starts)}
    assert windows <= possible
    assert len(windows) >= min(starts, 10)


def test_bad_videos_are_left_out_and_named_never_black(root):
    meta = listed(root, "bad.mp4", "gone.mp4", "short.mp4", "good/slow.mp4")
    with pytest.warns(UserWarning, match="3 videos are left out"):
        items = VidTokDataset(root, meta, params())
    assert len(items) == 1
    assert [why.partition(":")[0] for why in items.rejected.values()] == [
        "unreadable",
        "missing",
        "too_short",
    ]
    with pytest.raises(DatasetError, match=r"gone\.mp4 is missing"):
        VidTokDataset(root, meta, params(), skip_missing_files=False)
    with pytest.raises(DatasetError, match=r"bad\.mp4 cannot be read"):
        VidTokDataset(root, meta, params(), is_strict_loading=True)
    with pytest.raises(DatasetError, match="no video is left"):
        VidTokDataset(root, listed(root, "gone.mp4"), params())


def test_short_videos_are_padded_only_on_request(root):
    assert shown(VidTokDataset(root, listed(root, "short.mp4"), params(), pad_short=True)[0]) == [
        0,
        3,
        3,
        3,
        3,
    ]
    with pytest.raises(DatasetError, match="start_index is 6"):
        VidTokDataset(root, listed(root, "short.mp4"), params(), start_index=6, pad_short=True)


def test_a_fraction_follows_its_seed_alone(root):
    def chosen(seed):
        (item,) = VidTokDataset(root / "good", None, params(), data_frac=0.5, seed=seed)
        return item["path"]

    drawn = [chosen(seed) for seed in range(6)]
    assert drawn == [chosen(seed) for seed in range(6)]
    assert len(set(drawn)) == 2


@pytest.mark.parametrize("size", [(16, 64), (64, 16)])
def test_any_target_is_covered_with_no_bars(tmp_path, size):
    write_video(tmp_path / "white.mp4", [np.full((48, 48, 3), 255, np.uint8)] * 2)
    pixels = VidTokValDataset(tmp_path, params(1, 8, *size))[0]["jpg"]
    assert (pixels.shape[2:], 0.97 < pixels.min() <= pixels.max() <= 1) == (size, True)


@pytest.mark.parametrize(
    ("options", "windows"),
    [
        ({}, [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9], [10, 11, 11, 11, 11]]),
        ({"last_frames_handle": "drop"}, [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]),
        ({"read_long_video": True, "chunk_size": 4}, [range(9)]),
        ({"read_long_video": True, "chunk_size": 4, "is_causal": False}, [range(12)]),
        ({"read_long_video": True, "chunk_size": 11}, [range(12)]),
    ],
)
def test_validation_windows(root, options, windows):
    items = VidTokValDataset(root, params(), listed(root, "good/vidéo.mp4"), **options)
    assert [shown(item) for item in items] == [[n * 30 // 8 for n in window] for window in windows]


def test_a_long_video_that_is_too_short_is_named(root):
    with pytest.warns(UserWarning, match="slow.mp4"):
        assert len(VidTokValDataset(root / "good", params(), read_long_video=True, chunk_size=11)) == 1


def test_a_clipmill_dataset_serves_as_data_dir(dataset):
    windows = [shown(item) for item in VidTokValDataset(dataset.uri, params(5, 4))]
    assert sorted(windows) == [[0, 7, 15, 22, 30], [100, 100, 101, 102, 103]]


def test_the_export_is_plain_clips_and_an_ascii_csv(dataset, tmp_path):
    assert "sample_num_frames: 9 and sample_fps: 8" in run("export", "vidtok", dataset.uri, tmp_path)
    header, *names = (tmp_path / "videos.csv").read_text("ascii").splitlines()
    clips = [played((tmp_path / name).read_bytes()) for name in names]
    assert (header, [(len(frames), rate) for frames, rate in clips]) == ("videos", [(9, 8)] * 2)
    assert len(VidTokDataset(tmp_path, tmp_path / "videos.csv", params(9))) == 2


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"video_params": {}}, "video_params needs"),
        ({"video_params": params(fps=0)}, "sample_fps is 0"),
        ({"video_params": params(), "last_frames_handle": "pad"}, "repeat or drop"),
    ],
)
def test_wrong_arguments(root, options, told):
    with pytest.raises(RecipeError, match=told):
        VidTokValDataset(root, **options)


def test_a_thumbnail_is_no_clip(tmp_path):
    numbered_video(tmp_path / "a.mp4", 5, fps=8)
    Image.new("RGB", (32, 32)).save(tmp_path / "a.jpg")
    with pytest.warns(UserWarning, match="still image"):
        assert [item["path"] for item in VidTokValDataset(tmp_path, params())] == [str(tmp_path / "a.mp4")]


def test_only_the_videos_column_counts(root, tmp_path):
    (tmp_path / "a.csv").write_text("videos,start,end,text,prompt\nshort.mp4,x,,a,b\n,1,2,a,b\n")
    with pytest.warns(UserWarning, match="1 videos are left out, like .* row 3"):
        assert len(VidTokDataset(root, tmp_path / "a.csv", params(2))) == 1
    (tmp_path / "a.csv").write_text("path\nshort.mp4\n")
    with pytest.raises(RecipeError, match="needs the column videos"):
        VidTokDataset(root, tmp_path / "a.csv", params(2))


def test_a_validation_csv_is_not_passed_over_for_a_datasets_training_clips(dataset):
    with pytest.raises(RecipeError, match="no meta_path"):
        VidTokDataset(dataset.uri, "val.csv", params())
