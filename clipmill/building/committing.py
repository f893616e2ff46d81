"""Writes a commit's tables, then the commit."""

import contextlib
import platform
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from itertools import accumulate

import av

import clipmill
from clipmill import storage
from clipmill.building import tally
from clipmill.building.build import Build
from clipmill.building.claims import settle_claims
from clipmill.building.damage import NOTE
from clipmill.building.outcome import RejectionCensus
from clipmill.building.sharding import classes_of
from clipmill.building.staging import Staging
from clipmill.dataset import tar
from clipmill.dataset.commit import HEAD, Commit, Shard, commit_name, commit_numbers, shard_number
from clipmill.dataset.index import cell_type, common_type, curation_cells, index_table
from clipmill.dataset.tables import holds, part_name, to_parquet
from clipmill.errors import BuildError
from clipmill.rejections import Stage
from clipmill.samples import Sample

ROWS_A_PART = 50_000

_LIBRARIES = ("apache-beam", "av", "numpy", "pillow", "pyarrow")
_MODEL_LIBRARIES = ("torch", "diffusers", "transformers")


@dataclass
class Contents:
    """What the written samples add up to."""

    counts: Counter[str] = field(default_factory=Counter)  # by shard
    ends: Counter[str] = field(default_factory=Counter)  # of each shard's last member
    splits: dict[str, str | None] = field(default_factory=dict)  # by shard
    curation: set[str] = field(default_factory=set)
    frames: int = 0
    members: set[str] = field(default_factory=set)
    labels: set[str | None] = field(default_factory=set)
    cell_types: set[tuple[str, str]] = field(default_factory=set)

    def add(self, sample: Sample) -> None:
        shard, row = sample.members["json"].file, sample.clip.row
        self.counts[shard] += 1
        self.ends[shard] = max(
            self.ends[shard], *(member.offset + member.size for member in sample.members.values())
        )
        self.splits[shard] = row.split
        self.curation.update(curation_cells(sample))
        self.frames += sample.clip.num_frames
        self.members.update(sample.members)
        self.labels.add(row.label)
        self.cell_types.update((name, cell_type(cell)) for name, cell in row.meta.items())

    def merge(self, other: "Contents") -> None:
        self.counts += other.counts
        self.ends |= other.ends
        self.splits |= other.splits
        self.curation |= other.curation
        self.frames += other.frames
        self.members |= other.members
        self.labels |= other.labels
        self.cell_types |= other.cell_types

    @property
    def shardlist(self) -> list[Shard]:
        names = sorted(self.counts, key=lambda name: (len(name), name))
        return [
            Shard(name, self.counts[name], tar.file_size(self.ends[name]), self.splits[name])
            for name in names
        ]

    def index_parts(self) -> dict[str, int]:
        """For each shard, the part of the index that lists it. Parts end where shards do."""
        shards = self.shardlist
        starts = accumulate((shard.nsamples for shard in shards), initial=0)
        return {shard.url: start // ROWS_A_PART for shard, start in zip(shards, starts, strict=False)}


def write_index_part(part: int, samples: Iterable[Sample], contents: Contents, build: Build) -> str:
    def position(sample: Sample) -> tuple[int, str, int]:
        member = sample.members["json"]
        return len(member.file), member.file, member.offset

    columns = {name for name, _ in contents.cell_types}
    types = {
        column: common_type(kind for name, kind in contents.cell_types if name == column)
        for column in columns
    }
    table = index_table(sorted(samples, key=position), sorted(contents.members), types, contents.curation)
    return write_part("index", part, to_parquet(table), build)


def write_part(folder: str, part: int, data: bytes, build: Build) -> str:
    """Its name. Where the parent has the same part, that is shared and nothing is written."""
    parent = build.parent
    inherited: Sequence[str] = getattr(parent, folder) if parent else []
    for name in inherited:
        if holds(name, data) and name not in build.damage.broken:
            return name
    name = part_name(folder, build.staging.commit, part, data)
    build.staging.write(name, data)
    return name


def commit_dataset(
    contents: Contents, rejections: RejectionCensus, rows: int, parts: Iterable[str], build: Build
) -> Commit:
    """Commits, unless that would only repeat the parent. Running it twice does no harm."""
    commit, parent = _describe(contents, rejections, rows, list(parts), build), build.parent
    if parent and _same_data(commit, parent):
        commit = parent
    else:
        _publish(commit, build.staging)
        tally.add(commits=1)
    staging = replace(build.staging, commit=commit.commit)
    _update_head(build.staging)
    settle_claims(staging)
    storage.store_for(build.root).delete(staging.uri(NOTE))
    return commit


def _describe(
    contents: Contents, rejections: RejectionCensus, rows: int, parts: list[str], build: Build
) -> Commit:
    def in_folder(folder: str) -> list[str]:
        return sorted(
            (name for name in parts if name.startswith(folder)), key=lambda name: int(name.split("-")[1])
        )

    shards = contents.shardlist
    numbers = [(shard_number(shard.url) or 0) + 1 for shard in shards]
    return Commit(
        commit=build.staging.commit,
        recipe=build.recorded_recipe,
        versions=_versions(build),
        counts={
            "samples": contents.counts.total(),
            "frames": contents.frames,
            "shards": len(shards),
            "bytes": sum(shard.filesize for shard in shards),
            "rejections": rejections.reasons.total(),
            "rows": rows + rejections.stages[Stage.MANIFEST],
        },
        members=sorted(contents.members),
        identities=build.identities,
        classes=classes_of(contents.labels, build),
        **build.models.to_json(),
        rejections=rejections.to_json(),
        index=in_folder("index/"),
        rejects=in_folder("rejects/"),
        probes=in_folder("probes/"),
        next_shard=max([*numbers, build.parent.next_shard if build.parent else 0]),
        shardlist=shards,
    )


def _same_data(commit: Commit, other: Commit) -> bool:
    return all(getattr(commit, name) == getattr(other, name) for name in ("files", "classes", "identities"))


def _publish(commit: Commit, staging: Staging) -> None:
    """Creating `commits/N.json` is the commit: of two builds with one parent, only one can."""
    staging.sync_folders("", "index", "rejects", "probes")
    name = commit_name(commit.commit)
    is_overtaken = max(commit_numbers(staging.root), default=0) > commit.commit  # and that name may be pruned
    if is_overtaken or not staging.write(name, commit.to_bytes()):
        theirs = staging.read(name)
        if not theirs or not _same_data(commit, Commit.from_bytes(theirs, name)):
            raise BuildError(
                f"another build committed to {storage.redact(staging.root)} while this one ran. "
                "Nothing is damaged: run the same command again"
            )
    staging.sync_folders("commits")


def _update_head(staging: Staging) -> None:
    """Looks again after writing, in case a newer commit's copy was just overwritten."""
    while (newest := staging.read(commit_name(max(commit_numbers(staging.root), default=0)))) not in (
        None,
        staging.read(HEAD),
    ):
        staging.write(HEAD, newest or b"", replace=True)


def _versions(build: Build) -> Mapping[str, str]:
    versions = {
        "clipmill": clipmill.__version__,
        "python": platform.python_version(),
        "ffmpeg": av.ffmpeg_version_info,
    }
    uses_torch = build.models.clip_members or build.models.text_members or "pt" in build.clip_members
    decoders = ["decord"] if build.recipe.payloads.decoder == "decord" else []
    for library in (*_LIBRARIES, *decoders, *(_MODEL_LIBRARIES if uses_torch else ())):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
