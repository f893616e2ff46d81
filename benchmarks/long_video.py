"""One long file: `python -m benchmarks.long_video [--minutes N]` gives the cores and the memory used."""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import av
import numpy as np

import clipmill
from pipelines.launch import launch

_GOP_FRAMES, _FPS = 60, 30


def write_gop(path: Path) -> None:
    picture = np.random.default_rng(0).integers(0, 256, (27, 48, 3), np.uint8).repeat(40, 0).repeat(40, 1)
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", _FPS, {"preset": "veryfast"}, width=1920, height=1080)
        for number in range(_GOP_FRAMES):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(picture, 3 * number, 1), "rgb24")))
        file.mux(stream.encode(None))


def repeat(source: Path, path: Path, times: int) -> None:
    with av.open(str(source)) as old, av.open(str(path), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        length = old.streams.video[0].duration or 0
        for turn in range(times):
            old.seek(0)
            for packet in old.demux(video=0):
                if packet.pts is not None and packet.dts is not None:
                    packet.pts, packet.dts = packet.pts + turn * length, packet.dts + turn * length
                    packet.stream = stream
                    new.mux(packet)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60)
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as scratch:
        write_gop(gop := Path(scratch, "gop.mp4"))
        repeat(gop, video := Path(scratch, "long.mp4"), minutes * 60 * _FPS // _GOP_FRAMES)
        started = time.perf_counter()
        launch(
            clipmill.Recipe.parse(input=video, output=Path(scratch, "out"), fps=8, frames=16, size="256x256")
        )
        seconds, workers = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    busy = (workers.ru_utime + workers.ru_stime) / seconds
    peak_kilobytes = max(workers.ru_maxrss, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    print(f"{minutes} minutes of 1080p: {seconds:.0f} s, {busy:.1f} cores busy")
    print(f"No process passed {peak_kilobytes / 1000:.0f} MB")


if __name__ == "__main__":
    main()
