"""What a commit records of how it was made."""

import contextlib
import platform
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import Any, Self

import av

import clipmill
from clipmill.build.output import Output
from clipmill.build.spec import SampleSpec
from clipmill.dataset.commit import Commit
from clipmill.members import KINDS, kinds_with
from clipmill.members.video import VIDEO
from clipmill.recipe import Recipe, names_in

_LIBRARIES = ("apache-beam", "av", "numpy", "pillow", "pyarrow")
_LIBRARIES_BY_EXTRA = {
    "decord": ["decord"],
    "search": ["torch", "transformers", "usearch"],
    "torch": ["torch"],
    "latents": ["torch", "diffusers", "transformers"],
}


@dataclass(frozen=True)
class Provenance:
    recipe: Mapping[str, Any]
    identities: Mapping[str, str]
    annotators: Mapping[str, str]
    models: Mapping[str, Any]
    extras: Collection[str]

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        spec: SampleSpec,
        models: Mapping[str, Any],
        output: Output,
        inputs: Sequence[Commit],
        extras: Collection[str],
    ) -> Self:
        """`inputs` are the datasets whose samples are carried over."""
        kinds = kinds_with(recipe.payloads.tracks)
        carried = {model: getattr(inputs[0], model) for s in spec.carried if (model := kinds[s].model)}
        earlier = [*inputs, *([output.parent] if output.parent and output.append else [])]
        annotators = {name: identity for commit in earlier for name, identity in commit.annotators.items()}
        annotators |= {name: annotator.identity for name, annotator in spec.annotators.items()}
        settings = _settings(recipe, spec, output, inputs) | _added_up(recipe, output)
        return cls(settings, spec.identities, annotators, {**models, **carried}, extras)

    def versions(self) -> dict[str, str]:
        """Those of the worker that asks."""
        versions = {
            "clipmill": clipmill.__version__,
            "python": platform.python_version(),
            "ffmpeg": av.ffmpeg_version_info,
        }
        optional = (name for extra in sorted(self.extras) for name in _LIBRARIES_BY_EXTRA.get(extra, ()))
        for library in (*_LIBRARIES, *optional):
            with contextlib.suppress(metadata.PackageNotFoundError):
                versions[library] = metadata.version(library)
        return versions


def _settings(recipe: Recipe, spec: SampleSpec, output: Output, inputs: Sequence[Commit]) -> dict[str, Any]:
    ours, parent = recipe.to_json(), output.parent
    if parent and output.is_input:  # it still says how the clips came from their videos
        changed = {*recipe.given, *names_in("payloads", "shards")} - {"input", "append"}
        return parent.settings | {name: value for name, value in ours.items() if name in changed}
    if inputs:
        carried = (KINDS[suffix] for suffix in spec.carried if suffix in KINDS)
        behind = (name for kind in carried if kind.field != VIDEO for name in kind.settings)
        return ours | {
            name: inputs[0].settings[name] for name in (*behind, "split") if name not in recipe.given
        }
    is_repair = not recipe.input.input
    return dict(parent.recipe) if parent and is_repair else ours


def _added_up(recipe: Recipe, output: Output) -> dict[str, Any]:
    """The settings that add to the parent's, where others replace them."""
    parent, added = output.parent, dict[str, Any]()
    if not parent or not (output.append or output.is_input):
        return added
    for name in ("edits", "where") if output.is_input else ("edits",):
        ours = recipe.to_json()[name] or []
        added[name] = [old for old in parent.settings[name] or () if old not in ours] + ours or None
    return added
