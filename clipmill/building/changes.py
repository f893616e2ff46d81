"""Which changes of a recipe would discard what a dataset stores."""

from collections.abc import Mapping
from typing import Any

from clipmill.dataset.commit import Commit
from clipmill.recipe import Recipe, declarations

_PIXEL_SETTINGS = ("decoder",)
_VAE_SETTINGS = (
    *_PIXEL_SETTINGS,
    "vae",
    "vae_dtype",
    "latent_dtype",
    "spatial_tiling",
    "temporal_tiling",
    "device",
)
_SETTINGS_BEHIND = {
    "mp4": ("payload", "crf", *_PIXEL_SETTINGS),
    "jpgs": ("payload", "jpeg_quality", *_PIXEL_SETTINGS),
    "latent.npy": _VAE_SETTINGS,
    "logvar.npy": ("logvar", *_VAE_SETTINGS),
    "condition.npy": ("image_condition", *_VAE_SETTINGS),
    "clip.npy": ("image_encoder", "encoder_dtype", "latent_dtype", *_PIXEL_SETTINGS),
    "text.npy": ("text_encoder", "text_style", "text_length", "encoder_dtype", "latent_dtype"),
}


def discarding_changes(parent: Commit, recipe: Recipe, identities: Mapping[str, str]) -> str:
    """In words; empty if every stored payload is still wanted."""
    old, new = parent.recipe, recipe.to_json()
    differing = [name for name in new if old.get(name) != new[name]]
    clip_settings = {name for section, name, _, _ in declarations() if section == "clips"}
    named = [name for name in differing if name in clip_settings and not _only_adds_clips(name, old, new)]
    unexplained = []
    for member, identity in parent.identities.items():
        if identities.get(member) != identity:
            causes = [
                name
                for name in differing
                if name in _SETTINGS_BEHIND.get(member, ("payload", *_PIXEL_SETTINGS))
            ]
            named += causes
            unexplained += [] if causes else [f"the weights, device or code behind `{member}` have changed"]
    told = [
        f"--{name} was {_shown(old.get(name))} and is now {_shown(new[name])}"
        for name in dict.fromkeys(named)
    ]
    return "; ".join(told + unexplained)


def reshards(parent: Commit, recipe: Recipe) -> bool:
    """Whether the shard settings differ. Only with `--overwrite` are unchanged samples dealt again."""
    new = recipe.to_json()
    return any(
        parent.recipe.get(name) != new[name] for section, name, _, _ in declarations() if section == "shards"
    )


def _only_adds_clips(name: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    if name == "max_clips":
        return old[name] is not None and (new[name] is None or new[name] > old[name])
    if name == "tail":
        return old[name] == "drop" and isinstance(old["frames"], list)
    return False


def _shown(value: object) -> str:
    return (
        "not set" if value is None else ",".join(map(str, value)) if isinstance(value, list) else str(value)
    )
