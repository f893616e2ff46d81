"""Videos for the benchmarks to build from."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np


def sources_in(folder: Path | None, scratch: Path) -> list[Path]:
    """Its MP4 files. Without a folder, one generated clip of 720p."""
    if folder:
        if not (found := sorted(folder.glob("*.mp4"))):
            raise SystemExit(f"{folder} holds no .mp4 file")
        return found
    pattern = ["-f", "lavfi", "-i", "testsrc2=size=1280x720:duration=10:rate=30,noise=alls=8:allf=t"]
    path = scratch / "generated.mp4"
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *pattern, "-b:v", "2M", str(path)], check=True)
    return [path]


def write_copies(sources: Sequence[Path], count: int, folder: Path) -> None:
    """Each ends in bytes of its own, which no demuxer minds. Else clipmill would decode only the first."""
    folder.mkdir()
    for number in range(count):
        source, ending = sources[number % len(sources)], b"\0\0\0\x10free" + number.to_bytes(8)
        (folder / f"{number:05d}{source.suffix}").write_bytes(source.read_bytes() + ending)


def write_videos(folder: Path, count: int) -> None:
    """Each is different, so that none is served from another's work."""
    folder.mkdir()
    for seed in range(count):
        picture = (
            np.random.default_rng(seed).integers(0, 256, (18, 32, 3), np.uint8).repeat(10, 0).repeat(10, 1)
        )
        with av.open(str(folder / f"{seed}.mp4"), "w") as file:
            stream = file.add_stream("libx264", 30, {"preset": "ultrafast"}, width=320, height=180)
            for shift in range(64):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(picture, shift, 1), "rgb24")))
            file.mux(stream.encode(None))
