"""Draws a small folder of captioned videos to try clipmill on: `python examples/make_videos.py FOLDER`."""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageColor, ImageDraw

Size = tuple[int, int]
Film = Callable[[float], Image.Image]  # the picture at a time in seconds
Scene = Callable[[Size], Film]

ENCODERS = {
    ".mp4": ("libx264", {"preset": "superfast", "crf": "20"}),
    ".mkv": ("mpeg4", {"b": "1500k"}),
    ".webm": ("libvpx", {"deadline": "realtime", "cpu-used": "8", "b": "600k"}),
}


def ramp(colours: str, places: np.ndarray) -> np.ndarray:
    """The colours at these places, from 0 to 1, along a gradient."""
    stops = np.array([ImageColor.getrgb(colour) for colour in colours.split()])
    channels = [np.interp(places, np.linspace(0, 1, len(stops)), channel) for channel in stops.T]
    return np.stack(channels, -1).astype(np.uint8)


def sky(size: Size, colours: str, stars: int = 0) -> Image.Image:
    image = Image.fromarray(ramp(colours, np.linspace(0, 1, size[1])[:, None])).resize(size)
    for x, y, light in np.random.default_rng(stars).random((stars, 3)):
        paste_disc(image, (x * size[0], y * size[1]), disc(2 + round(light), "#fff6e0", 0.3 + 0.7 * light))
    return image


def disc(diameter: float, colour: str, opacity: float = 1) -> Image.Image:
    large = Image.new("RGBA", (4 * round(diameter),) * 2)
    ImageDraw.Draw(large).ellipse((0, 0, *large.size), (*ImageColor.getrgb(colour), round(255 * opacity)))
    return large.reduce(4)


def paste_disc(image: Image.Image, centre: tuple[float, float], sprite: Image.Image) -> None:
    image.paste(sprite, (round(centre[0] - sprite.width / 2), round(centre[1] - sprite.height / 2)), sprite)


def ridge(size: Size, level: float, roughness: float, seed: int) -> Image.Image:
    """A mask of the ground under a skyline, two pictures wide, whose halves are alike."""
    angles, waves = np.arange(2 * size[0]) * 2 * np.pi / size[0], np.arange(1, 24)[:, None]
    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, waves.shape)
    skyline = size[1] * (
        level + 0.05 * (np.sin(waves * angles + phases) * roughness**waves).sum(0) / roughness
    )
    return Image.fromarray((255 * np.clip(np.arange(size[1])[:, None] - skyline, 0, 1)).astype(np.uint8))


def landscape(size: Size, air: str, ground: str, roughness: float, speed: float, stars: int = 0) -> Film:
    width, height = size
    backdrop = sky(size, air, stars)
    for diameter, opacity in ((0.42, 0.1), (0.3, 0.18), (0.2, 1)):
        paste_disc(backdrop, (0.62 * width, 0.3 * height), disc(diameter * min(size), "#fff3d1", opacity))
    colours = ramp(ground, np.linspace(0, 1, 4)).tolist()
    ridges = [ridge(size, 0.5 + 0.12 * depth, roughness, stars + len(air) + depth) for depth in range(4)]

    def film(seconds: float) -> Image.Image:
        image = backdrop.copy()
        for depth, (colour, mask) in enumerate(zip(colours, ridges, strict=True)):
            left = round(seconds * speed * width * (depth + 1)) % width
            image.paste(tuple(colour), mask=mask.crop((left, 0, left + width, height)))
        return image

    return film


def orbits(size: Size) -> Film:
    backdrop, centre = sky(size, "#0b1030 #2a1650", stars=90), (size[0] / 2, size[1] / 2)
    for diameter, opacity in ((0.5, 0.08), (0.34, 0.16), (0.22, 1)):
        paste_disc(backdrop, centre, disc(diameter * size[1], "#ffc857", opacity))
    colours = ["#ff8a6b", "#6bd0ff", "#8ef0b0", "#d9a6ff"]
    planets = [disc(size[1] * (0.05 + 0.015 * n), colour) for n, colour in enumerate(colours)]

    def film(seconds: float) -> Image.Image:
        image = backdrop.copy()
        for n, planet in enumerate(planets):
            angle, radius = 2 * n + 2.4 * seconds / (1 + n), 0.2 + 0.075 * n
            place = (0.5 + radius * math.cos(angle)) * size[0], (0.5 + radius * math.sin(angle)) * size[1]
            paste_disc(image, place, planet)
        return image

    return film


def bubbles(size: Size) -> Film:
    backdrop, starts = sky(size, "#5ee0d0 #1279b8 #0a2a5e"), np.random.default_rng(1).random((28, 3))
    sprites = [disc(size[0] * (0.03 + 0.2 * near**3), "#ffffff", 0.35) for near in starts[:, 2]]

    def film(seconds: float) -> Image.Image:
        image = backdrop.copy()
        for (x, y, near), sprite in zip(starts, sprites, strict=True):
            rise = (y - seconds * (0.05 + 0.15 * near)) % 1.2 - 0.1
            paste_disc(image, ((x + 0.03 * math.sin(2 * seconds + 9 * y)) * size[0], rise * size[1]), sprite)
        return image

    return film


def pattern(size: Size, colours: str, turns: Callable[[np.ndarray], np.ndarray], speed: float) -> Film:
    """`turns` gives each point of the complex plane its place on a wheel of colours, which spins."""
    rows, columns = np.indices(size[::-1])
    plane = (columns - size[0] / 2 + 1j * (rows - size[1] / 2)) / min(size)
    places = Image.fromarray((turns(plane) % 1 * 255).astype(np.uint8))

    def film(seconds: float) -> Image.Image:
        places.putpalette(ramp(colours, (np.arange(256) / 256 - speed * seconds) % 1).tobytes())
        return places.convert("RGB")

    return film


SUNSET = partial(
    landscape, air="#4b3a8f #ff8a6b #ffe29a", ground="#d9667b #2b1b4d", roughness=0.55, speed=0.03
)
NIGHT = partial(
    landscape, air="#060b26 #27407a", ground="#22356b #050818", roughness=0.75, speed=0.01, stars=70
)
SEA = partial(landscape, air="#58b4f0 #e6f7ff #ffffff", ground="#7fd6e8 #0b5394", roughness=0.2, speed=0.09)
DUNES = partial(landscape, air="#f7b267 #fff1d0", ground="#f0a35e #9c4221", roughness=0.35, speed=0)
MEADOW = partial(landscape, air="#8fd3f4 #fdfcdc #fff", ground="#b5e48c #1b6b4a", roughness=0.45, speed=0.02)
SPIRAL = partial(
    pattern,
    colours="#3a0ca3 #f72585 #ffd166 #3a0ca3",
    turns=lambda z: 3 * np.angle(z) / (2 * np.pi) + 3 * np.sqrt(abs(z)),
    speed=0.5,
)
RIPPLES = partial(
    pattern,
    colours="#073b4c #118ab2 #b8f2e6 #073b4c",
    turns=lambda z: 3 * abs(z - 0.3) + 0.3 * np.sin(9 * abs(z + 0.4 - 0.2j)),
    speed=0.3,
)


@dataclass(frozen=True)
class Video:
    name: str
    caption: str
    scenes: tuple[Scene, ...]  # of equal length
    size: Size
    fps: int
    seconds: int
    share_written: float = 1


VIDEOS = [
    Video(
        "landscapes/sunset.mp4", "Purple hills roll past under a setting sun.", (SUNSET,), (640, 360), 24, 5
    ),
    Video("landscapes/sunset_copy.webm", "Hills at sunset (a smaller copy).", (SUNSET,), (320, 180), 24, 5),
    Video("landscapes/night.mkv", "Dark mountains drift by in the moonlight.", (NIGHT,), (480, 270), 25, 4),
    Video("landscapes/dunes.mp4", "Sand dunes at noon. Nothing moves.", (DUNES,), (400, 300), 15, 3),
    Video("water/waves.mp4", "Blue waves race across a bright sea.", (SEA,), (480, 270), 30, 4),
    Video("water/bubbles.webm", "Bubbles wobble up through deep water.", (bubbles,), (270, 480), 24, 5),
    Video("water/unfinished.mkv", "A download that stopped half way.", (RIPPLES,), (320, 180), 15, 4, 0.5),
    Video("patterns/spiral.mp4", "A pink and gold spiral spins.", (SPIRAL,), (320, 320), 30, 3),
    Video("patterns/orbits.mp4", "Four planets circle a yellow star.", (orbits,), (480, 360), 20, 7),
    Video(
        "patterns/montage.mp4",
        "A meadow, ripples, then planets.",
        (MEADOW, RIPPLES, orbits),
        (480, 270),
        24,
        8,
    ),
]


def write(video: Video, path: Path) -> None:
    films, frames = [scene(video.size) for scene in video.scenes], video.fps * video.seconds
    (codec, options), converter = ENCODERS[path.suffix], VideoReformatter()
    with av.open(f"file:{path}", "w") as output:
        stream = output.add_stream(codec, video.fps, options)
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = video.size
        stream.codec_context.thread_count = 1  # threads only wait for each other on frames this small
        for number in range(frames):
            picture = films[number * len(films) // frames](number / video.fps)
            frame = converter.reformat(av.VideoFrame.from_image(picture), format="yuv420p", threads=1)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    with path.open("r+b") as file:
        file.truncate(round(path.stat().st_size * video.share_written))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the videos go; files that are there are left alone")
    folder = parser.parse_args().folder
    for video in VIDEOS:
        path = folder / video.name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():  # under a hidden name first, so that an interrupted run leaves no half
            write(video, unfinished := path.with_name(f".{path.name}"))
            unfinished.rename(path)
        if not (caption := path.with_suffix(".txt")).exists():
            caption.write_text(video.caption + "\n", encoding="utf-8")
    print(f"{len(VIDEOS)} videos are in {folder}")


if __name__ == "__main__":
    main()
