"""Times clipmill's VAE encoding beside diffusers', on full-size models with seeded random weights.

    python -m benchmarks.vae                                  # a GPU, at the sizes that trainers use
    python -m benchmarks.vae --device cpu --clip 17x64x96 --dtype bfloat16  # hours, if the CPU lacks it

diffusers gets a tensor that is already on the device. clipmill gets uint8 clips through its queue, so its
time includes the copies in and out. Neither Beam nor PyAV is needed.
"""

import argparse
import platform
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import diffusers
import numpy as np
import torch
from numpy.typing import NDArray

from clipmill.models.clips import ClipEncoder
from clipmill.models.spec import LATENT, describe_models
from clipmill.recipe.models import ModelSettings

Array = NDArray[Any]


@dataclass(frozen=True)
class Case:
    class_name: str
    clip: str
    dtype: str


@dataclass(frozen=True)
class Measurement:
    first_seconds: float  # with loading and compiling
    clip_seconds: float
    latent: Array


CASES = {
    "wan": Case("AutoencoderKLWan", "81x480x832", "bfloat16"),
    "hunyuan": Case("AutoencoderKLHunyuanVideo", "33x480x832", "float16"),
}


def main() -> None:
    options = parse_arguments()
    card = platform.machine() if options.device == "cpu" else torch.cuda.get_device_name(options.device)
    print(f"{card} ({options.device}), torch {torch.__version__}, diffusers {diffusers.__version__}\n")
    print("| VAE, clip, dtype | Encoder | First clip, s | Seconds a clip | Speed | Error | Error ratio |")
    print("|---|---|---|---|---|---|---|")
    for name in options.vae:
        case = CASES[name]
        compare(
            name, replace(case, clip=options.clip or case.clip, dtype=options.dtype or case.dtype), options
        )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--vae", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--device", default="cuda:0", help="one device: cuda:N or cpu")
    parser.add_argument("--clip", help="FRAMESxHEIGHTxWIDTH; by default the family's usual size")
    parser.add_argument("--dtype", choices=["bfloat16", "float16", "float32"])
    parser.add_argument("--spatial_tiling", action="store_true")
    parser.add_argument("--compile", nargs="+", choices=["off", "on"], default=["off", "on"])
    parser.add_argument("--clips", type=int, default=8, help="how many are timed")
    options = parser.parse_args()
    if options.device == "cuda":  # clipmill would take every GPU, and diffusers one
        options.device = "cuda:0"
    if options.device != "cpu" and not torch.cuda.is_available():
        parser.error("torch finds no GPU here: use --device cpu with a small --clip")
    return options


def compare(name: str, case: Case, options: argparse.Namespace) -> None:
    pixels = moving_pattern(*map(int, case.clip.split("x")))
    with tempfile.TemporaryDirectory() as folder:
        torch.manual_seed(0)
        getattr(diffusers, case.class_name)().save_pretrained(folder)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            exact = plain_encoder(folder, replace(case, dtype="float32"), pixels, options)(1)
        results = {"diffusers": measure(plain_encoder(folder, case, pixels, options), options.clips)}
        for mode in options.compile:
            torch.cuda.empty_cache()
            ours = our_encoder(folder, case, pixels, options, mode)
            results[f"clipmill, compile {mode}"] = measure(ours, options.clips)
    report(f"{name}, {case.clip}, {case.dtype}", results, exact)


def moving_pattern(frames: int, height: int, width: int) -> Array:
    """Smooth shapes with a little noise, which is closer to video than noise alone."""
    t, y, x, channel = np.ogrid[:frames, :height, :width, :3]
    waves = (np.sin((x + 3 * t) / 23 + channel) * 100).astype(np.float32) * np.cos(y / 31, dtype=np.float32)
    return np.asarray(waves + np.random.default_rng(0).integers(118, 138, waves.shape, np.uint8), np.uint8)


def plain_encoder(
    folder: str, case: Case, pixels: Array, options: argparse.Namespace
) -> Callable[[int], Array]:
    dtype = getattr(torch, case.dtype)
    vae = getattr(diffusers, case.class_name).from_pretrained(folder, torch_dtype=dtype).to(options.device)
    vae.use_tiling, vae.use_framewise_encoding = options.spatial_tiling, False
    video = (
        (torch.from_numpy(pixels).permute(3, 0, 1, 2)[None] / 127.5 - 1)
        .to(options.device, dtype)
        .contiguous()
    )

    @torch.inference_mode()
    def encode(count: int) -> Array:
        latents = [vae.encode(video).latent_dist.mode() for _ in range(count)]
        return np.asarray(latents[-1][0].float().cpu())

    return encode


def our_encoder(
    folder: str, case: Case, pixels: Array, options: argparse.Namespace, compile_mode: str
) -> Callable[[int], Array]:
    settings = ModelSettings(
        vae=folder,
        device=options.device,
        vae_dtype=case.dtype,
        latent_dtype="float32",
        spatial_tiling=options.spatial_tiling,
        vae_batch=1,  # as diffusers is run
        vae_compile=compile_mode,
    )
    encoder = ClipEncoder(describe_models(settings))

    def encode(count: int) -> Array:
        futures = [encoder.submit(pixels) for _ in range(count)]
        return [future.result() for future in futures][-1][LATENT]

    return encode


def measure(encode: Callable[[int], Array], clips: int) -> Measurement:
    started = time.perf_counter()
    encode(1)
    first_seconds = time.perf_counter() - started
    encode(2)  # warms up both of a GPU's lanes
    started = time.perf_counter()
    latent = encode(clips)
    return Measurement(first_seconds, (time.perf_counter() - started) / clips, latent)


def report(title: str, results: dict[str, Measurement], exact: Array) -> None:
    errors = {name: np.linalg.norm(r.latent - exact) / np.linalg.norm(exact) for name, r in results.items()}
    for name, result in results.items():
        speed = results["diffusers"].clip_seconds / result.clip_seconds
        ratio = f"{errors[name] / errors['diffusers']:.2f}" if errors["diffusers"] else "n/a"
        timing = f"{result.first_seconds:.1f} | {result.clip_seconds:.3f} | {speed:.2f}x"
        print(f"| {title} | {name} | {timing} | {errors[name]:.1e} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
