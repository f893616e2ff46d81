"""Writes a commit's tables, then the commit."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

from clipmill import storage
from clipmill.build.check_outcome import RejectionCensus, check_outcome
from clipmill.build.output import Output
from clipmill.build.provenance import Provenance
from clipmill.dataset import tar
from clipmill.dataset.claims import settle_claims
from clipmill.dataset.commit import HEAD, TABLES, Commit, Shard, commit_name, commit_numbers, shard_number
from clipmill.dataset.damage import NOTE
from clipmill.dataset.index import cell_type, common_type, index_table, optional_cells
from clipmill.dataset.staging import Staging
from clipmill.dataset.tables import holds, part_name, to_parquet
from clipmill.errors import BuildError
from clipmill.rejections import Stage
from clipmill.remarks import RemarkCensus
from clipmill.runtime.tally import Tally
from clipmill.samples import Sample

ROWS_A_PART = 50_000


@dataclass
class SampleCensus:
    """What the written samples add up to."""

    counts: Counter[str] = field(default_factory=Counter)  # by shard
    ends: Counter[str] = field(default_factory=Counter)  # of each shard's last member
    splits: dict[str, str | None] = field(default_factory=dict)  # by shard
    optional: set[tuple[str, str]] = field(default_factory=set)  # columns, with their types
    frames: int = 0
    members: set[str] = field(default_factory=set)
    labels: set[str | None] = field(default_factory=set)

    def add(self, sample: Sample) -> None:
        shard, row = sample.shard, sample.clip.row
        self.counts[shard] += 1
        self.ends[shard] = max(
            self.ends[shard], *(member.offset + member.size for member in sample.members.values())
        )
        self.splits[shard] = row.split
        self.optional.update((name, cell_type(cell)) for name, cell in optional_cells(sample).items())
        self.frames += sample.clip.num_frames
        self.members.update(sample.members)
        self.labels.add(row.label)

    def merge(self, other: "SampleCensus") -> None:
        self.counts += other.counts
        self.ends |= other.ends
        self.splits |= other.splits
        self.optional |= other.optional
        self.frames += other.frames
        self.members |= other.members
        self.labels |= other.labels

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


def write_index_part(part: int, samples: Iterable[Sample], census: SampleCensus, output: Output) -> str:
    def position(sample: Sample) -> tuple[int, str, int]:
        member = sample.members["json"]
        return len(member.file), member.file, member.offset

    found = census.optional
    types = {column: common_type(kind for name, kind in found if name == column) for column, _ in found}
    table = index_table(sorted(samples, key=position), sorted(census.members), types)
    return write_part("index", part, to_parquet(table), output)


def write_part(folder: str, part: int, data: bytes, output: Output) -> str:
    """Its name. Where the parent has the same part, that is shared and nothing is written."""
    parent = output.parent
    inherited: Sequence[str] = getattr(parent, folder) if parent else []
    for name in inherited:
        if holds(name, data) and name not in output.damage.broken:
            return name
    name = part_name(folder, output.staging.commit, part, data)
    output.staging.write(name, data)
    return name


def commit_dataset(
    census: SampleCensus,
    rejections: RejectionCensus,
    rows: int,
    parts: Iterable[str],
    remarks: RemarkCensus,
    provenance: Provenance,
    output: Output,
    tally: Tally,
) -> Iterator[dict[str, Any]]:
    """Commits, unless that would only repeat the parent. Running it twice does no harm."""
    # Edits or the captioner may have left none.
    check_outcome(census.counts.total(), rows, rejections, max_reject_rate=math.inf)
    commit, parent = _describe(census, rejections, rows, list(parts), provenance, output), output.parent
    commit = replace(commit, remarks=remarks.in_words())
    if parent and _same_data(commit, parent) and (output.is_input or commit.remarks == parent.remarks):
        commit = parent
    else:
        _publish(commit, output.staging)
        tally.add(commits=1)
    staging = replace(output.staging, commit=commit.commit)
    _update_head(output.staging)
    settle_claims(staging)
    storage.store_for(output.root).delete(staging.uri(NOTE))
    yield commit.to_json()


def _describe(
    census: SampleCensus,
    rejections: RejectionCensus,
    rows: int,
    parts: list[str],
    provenance: Provenance,
    output: Output,
) -> Commit:
    def in_folder(folder: str) -> list[str]:
        return sorted(
            (name for name in parts if name.startswith(folder)), key=lambda name: int(name.split("-")[1])
        )

    shards, listed = census.shardlist, output.parent and output.parent.counts.get("rows")
    numbers = [(shard_number(shard.url) or 0) + 1 for shard in shards]
    return Commit(
        commit=output.staging.commit,
        recipe=provenance.recipe,
        versions=provenance.versions(),
        counts={
            "samples": census.counts.total(),
            "frames": census.frames,
            "shards": len(shards),
            "bytes": sum(shard.filesize for shard in shards),
            "rejections": rejections.reasons.total(),
            "rows": listed if output.is_input and listed else rows + rejections.stages[Stage.MANIFEST],
        },
        members=sorted(census.members),
        identities=provenance.identities,
        classes=output.classes(census.labels),
        **provenance.models,
        rejections=rejections.to_json(),
        index=in_folder("index/"),
        rejects=in_folder("rejects/"),
        probes=in_folder("probes/"),
        vectors=in_folder("vectors/"),
        next_shard=max([*numbers, output.next_shard]),
        shardlist=shards,
        annotators=provenance.annotators,
    )


def _same_data(commit: Commit, other: Commit) -> bool:
    return all(
        getattr(commit, name) == getattr(other, name)
        for name in ("files", "classes", "identities", "annotators", "embedder")
    )


def _publish(commit: Commit, staging: Staging) -> None:
    """Creating `commits/N.json` is the commit: of two builds with one parent, only one can."""
    staging.sync_folders("", *TABLES)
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
