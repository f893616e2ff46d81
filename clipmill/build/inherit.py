"""Datasets as input: which inputs are datasets, and what the new one takes over from them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

from clipmill import storage
from clipmill.build.spec import SampleSpec
from clipmill.dataset.commit import HEAD, Commit, PinnedCommit
from clipmill.errors import RecipeError
from clipmill.inputs.formats import has_manifest_name
from clipmill.inputs.paths import is_video_name
from clipmill.members import KINDS, kinds_by_field, kinds_with, sound_kind
from clipmill.members.kind import FileWriter, Material, MemberKind, SoundKind, TextModel
from clipmill.members.video import VIDEO
from clipmill.recipe import Recipe, names_in
from clipmill.recipe.tracks import ROLES, TRACK, Track

Datasets = Mapping[str, PinnedCommit]  # by their names in `--input`

# Like the clip settings, these take stored clips as videos.
_NEED_VIDEOS = ("scenes", "transitions", "scene_margin", "crop_borders", "dedup")
_FOR_DATASETS = ("input", "label_map", "limit", "encoding", "delimiter", "decimal_comma")


def find_datasets(inputs: Sequence[str]) -> Datasets:
    found = {}
    for uri in inputs:
        root = uri.removesuffix(f"/{HEAD}").rstrip("/")
        if not has_manifest_name(root) and not is_video_name(root) and (data := _head(root)):
            found[uri] = PinnedCommit.of(root, Commit.from_bytes(data, storage.join(root, HEAD)))
    return found


def carries_samples(recipe: Recipe, datasets: Datasets) -> bool:
    """Whether the samples stay as they are. If not, their clips are taken as videos."""
    if not datasets:
        return False
    wanted, others = recipe.to_json(), [uri for uri in recipe.input.input if uri not in datasets]
    for name in () if others else set(names_in("input")).intersection(recipe.given).difference(_FOR_DATASETS):
        raise RecipeError(f"--{name} needs a manifest or videos, but --input names only datasets")
    given = {name for name in (*names_in("clips"), *_NEED_VIDEOS) if name in recipe.given}
    recuts = any(pin.commit.settings[name] != wanted[name] for pin in datasets.values() for name in given)
    if others and not given:
        raise RecipeError(
            f"--input mixes a dataset with {storage.redact(others[0])}: build that into a dataset first and "
            "merge the two, or give clip flags such as --frames to make new clips from both"
        )
    for pin in datasets.values() if recuts or others else ():
        _need_pixels(pin, "new clips")
    return not (recuts or others)


def keeping_sound(recipe: Recipe, datasets: Datasets) -> Recipe:
    """Stored sound stays unless the recipe says otherwise, in new clips too, and so do the clips that lack it."""
    found = [pin.commit.settings for pin in datasets.values()]
    heard = [(pin.commit, kind) for pin in datasets.values() if (kind := sound_kind(pin.commit.members))]
    kept = next(({name: commit.settings[name] for name in kind.settings} for commit, kind in heard), {})
    if any(settings["missing_audio"] == "silence" for settings in found):
        kept["missing_audio"] = "silence"
    return recipe.over(kept) if kept else recipe


def keeping_tracks(recipe: Recipe, datasets: Datasets, carries: bool) -> Recipe:
    """Stored tracks stay unless the recipe names fewer. Only whole samples can take them along."""
    found = [pin.commit.settings for pin in datasets.values()]
    kept = {
        role: list({str(t).split("=")[0]: t for s in found for t in s[role] or ()}.values()) for role in ROLES
    }
    recipe = recipe.over({role: tracks for role, tracks in kept.items() if tracks}) if found else recipe
    for track, pin in product(recipe.payloads.tracks, datasets.values()):
        advice = f"give the videos as --input, or leave it out with --{track.role} none"
        if (track.role, track.name) not in {(held.role, held.name) for held in pin.commit.tracks}:
            raise RecipeError(f"{storage.redact(pin.root)} has no {track.role} `{track.name}`: {advice}")
        if not carries:
            raise RecipeError(
                f"the stored {track.role} `{track.name}` cannot be cut into new clips: {advice}"
            )
    return recipe


def inherited_recipe(recipe: Recipe, datasets: Datasets, in_place: bool) -> Recipe:
    """With the settings on which the datasets agree. A model is taken over only if it has to run."""
    first, *others = commits = [pin.commit for pin in datasets.values()]
    if not recipe.curation.split and len({bool(commit.splits) for commit in commits}) > 1:
        raise _unlike(
            datasets, [", ".join(commit.splits) or "no splits" for commit in commits], "give --split"
        )
    if "payload" not in recipe.given and any(
        c.settings["payload"] != first.settings["payload"] for c in others
    ):
        payloads = [f"--payload {','.join(commit.settings['payload'])}" for commit in commits]
        raise _unlike(datasets, payloads, "choose one with --payload")
    names, captions = names_in("clips", "payloads", *["shards"] * in_place), recipe.captions
    names.append("crop_borders")
    for template in (commit.settings["caption_template"] for commit in commits):
        if captions.captioner and not captions.caption_template and template not in (None, "{caption}"):
            raise RecipeError(f"new captions would lack the dataset's {template!r}: give --caption_template")
    if _changes_captions(recipe) and not recipe.models.text_encoder:
        embeddings = (kind for kind in _kinds_of(first) if kind.made_from is Material.CAPTION)
        names += [name for kind in embeddings for name in kind.settings]
    settings = first.settings
    agreed = (name for name in names if all(commit.settings[name] == settings[name] for commit in others))
    embedder = next((c.embedder["model"] for c in commits if c.embedder and _changes_captions(recipe)), None)
    return recipe.over({"embedder": embedder, **{name: settings[name] for name in agreed}})


def inherited_spec(
    spec: SampleSpec, recipe: Recipe, datasets: Datasets, tracks: Sequence[Track]
) -> SampleSpec:
    """Members that the datasets hold are carried over, unless the recipe asks for others in their place."""
    commits, made, carried = [pin.commit for pin in datasets.values()], dict(spec.members), {}
    kinds = kinds_with(tracks)
    stored = {s: [c.identities.get(s) for c in commits] for c in commits for s in c.identities if s in kinds}
    made = {s: m for s, m in made.items() if m.kind.model or not _stays_as_stored(m.kind.track)}
    asked = set(made)
    for suffix, member in list(made.items()):
        found = stored.get(suffix, [None])
        any_will_do = member.kind.field == VIDEO and recipe.given.keys().isdisjoint(member.kind.settings[1:])
        if all(found) and (any_will_do or set(found) == {member.identity}):
            carried[suffix] = str(found[0])
            if not isinstance(member.maker, TextModel):  # which still serves any caption that changes
                del made[suffix]
    new_models = {m.kind.model for s, m in made.items() if m.kind.model and s in stored and s not in carried}
    for suffix, found in stored.items():
        kind = kinds[suffix]
        is_payload = kind.field == VIDEO or (
            kind.track and not kind.model and not _stays_as_stored(kind.track)
        )
        if suffix in asked or is_payload or isinstance(kind, SoundKind) or kind.model in new_models:
            continue
        if len(set(found)) > 1:
            held = [
                f"`{suffix}` of kind {identity[:6]}" if identity else f"no `{suffix}`" for identity in found
            ]
            raise _unlike(datasets, held, f"give --{kind.settings[0]} to make it alike for all")
        if kind.made_from is Material.CAPTION and _changes_captions(recipe):
            raise RecipeError(f"changed captions need a new `{suffix}`: give --{kind.settings[0]}")
        carried[suffix] = str(found[0])
    spec = replace(spec, members=made, carried={s: found for s, found in carried.items() if s not in made})
    for suffix in sorted({*spec.made_by(FileWriter), *(s for s in made if _stays_as_stored(kinds[s].track))}):
        raise RecipeError(f"`{suffix}` cannot be made from stored clips: give the videos as --input")
    for pin in datasets.values():
        for suffix in sorted(spec.from_video - spec.needs_no_frames):
            _need_pixels(pin, f"`{suffix}`", kinds[suffix].track)
        if spec.listeners and not sound_kind(pin.commit.members):
            raise RecipeError(
                f"{storage.redact(pin.root)} stores no sound: add it by building that dataset again from its "
                "videos with --audio, or leave all sound out with --audio=false"
            )
    return spec


def _changes_captions(recipe: Recipe) -> bool:
    return any((recipe.captions.captioner, recipe.captions.caption_template, recipe.captions.edits))


def _head(root: str) -> bytes | None:
    """Other programs have a `dataset.json` too."""
    try:
        with storage.store_for(root).open(storage.join(root, HEAD)) as file:
            return start + file.read() if b'"wids_version"' in (start := file.read(100)) else None
    except OSError:
        return None


def _kinds_of(commit: Commit) -> list[MemberKind]:
    return [KINDS[suffix] for suffix in commit.identities if suffix in KINDS]


def _stays_as_stored(track: Track | None) -> bool:
    """Nothing is made from a stored mask or reference, whose frames have another shape than the clip's."""
    return track is not None and track.role != TRACK


def _need_pixels(pin: PinnedCommit, purpose: str, track: Track | None = None) -> None:
    if (track.name if track else VIDEO) not in kinds_by_field(pin.commit.members, pin.commit.tracks):
        raise RecipeError(
            f"{storage.redact(pin.root)} stores no frames to make {purpose} from: give the videos as --input"
        )


def _unlike(datasets: Datasets, facts: Sequence[str], advice: str) -> RecipeError:
    told = (
        f"{storage.redact(pin.root)} has {fact}" for pin, fact in zip(datasets.values(), facts, strict=True)
    )
    return RecipeError(f"these datasets cannot be merged: {'; '.join(told)}. To merge them, {advice}")
