"""Each video's probe, and the analyses that planning needs."""

from dataclasses import replace

from clipmill.build.jobs import analyse_file, needs_corrections, probe_file
from clipmill.build.plan_clips import PlanRules
from clipmill.build.spool_frames import Draft, measure_and_spool
from clipmill.build.videos import ProbedVideo, Source
from clipmill.cache.lookup import Cache, fingerprint
from clipmill.curation.analyses import CHANGES, analyses_for, borders_of, breaks_of
from clipmill.curation.filters import filter_source
from clipmill.dataset.probes import Probe
from clipmill.hashing import checksum, hash_file
from clipmill.media.frames import again_on_mismatch
from clipmill.media.info import VideoInfo
from clipmill.media.spool import Spool
from clipmill.rejections import Reason, Rejected, Rejection, Stage
from clipmill.runtime.local_copy import LocalCopy, file_faults
from clipmill.runtime.machine import Machine
from clipmill.runtime.tally import Tally
from clipmill.storage import FileInfo, is_local, public_uri

_PROBE = "probe/2"  # raise it when the same file comes to give another probe
_HASH_DIGITS = 32


def probe_source(
    source: Source, rules: PlanRules, cache: Cache, machine: Machine, tally: Tally
) -> list[ProbedVideo] | list[Rejection]:
    salvage = rules.clips.salvage
    try:
        with LocalCopy(source.rows[0], machine, tally) as copy:
            probed = ProbedVideo(source, _probe(source, copy, cache, salvage))
            if rules.output.append:
                _check_id_is_free(source, probed.probe)
            video = again_on_mismatch(
                lambda video: analysed(video, copy, rules, cache, tally),
                probed,
                lambda: probe_by_decoding(probed, copy, cache, salvage),
            )
            if not cache.is_read_only:  # else no render follows
                copy.keep_for_next_stage()
            return [video]
    except Rejected as fault:
        tally.add(videos=1)
        return source.rejected(Stage.PROBE, fault)


def probe_by_decoding(video: ProbedVideo, copy: LocalCopy, cache: Cache, salvage: bool) -> ProbedVideo:
    """After the packets have misled. What was noted by frame number no longer holds."""
    key = {_PROBE: _fingerprint(f"{_PROBE}/{salvage}", video.probe)}
    found = cache.notes(key, {}, lambda _: {_PROBE: copy.run(probe_file, True, salvage)})
    return replace(video, probe=replace(video.probe, info=found[_PROBE], notes={}), spool=None)


def analysed(
    video: ProbedVideo, copy: LocalCopy, rules: PlanRules, cache: Cache, tally: Tally
) -> ProbedVideo:
    """The filters that need no pixels come first. Those of size wait until the borders are known."""
    curation, spool = rules.spec.curation, None
    cells = {
        n: cell for n, cell in video.cells.items() if not (curation.crop_borders and n == "source_width")
    }
    if fault := filter_source(cells, curation):
        return replace(video, dropped=fault)

    def analyse(names: list[str]) -> dict[str, bytes]:
        nonlocal spool
        notes, spool = _analyse(video, names, copy, rules)
        tally.add(videos_analysed=1)
        return notes

    probe = video.probe
    keys = {name: _fingerprint(name, probe) for name in analyses_for(curation)}
    if not keys:
        return video
    notes = {**probe.notes, **cache.notes(keys, probe.notes, analyse)}
    video = replace(
        video,
        probe=replace(probe, notes=notes),
        breaks=breaks_of(notes, curation),
        borders=borders_of(notes, curation),
        spool=spool,
    )
    return replace(video, dropped=filter_source(video.cells, curation))


def _analyse(
    video: ProbedVideo, names: list[str], copy: LocalCopy, rules: PlanRules
) -> tuple[dict[str, bytes], Spool | None]:
    spec = rules.spec
    draft = Draft(video.info, video.source.rows, rules.clips, rules.size_multiple, spec.curation, spec.look)
    # The other analyses may change the picture or the scenes, or wait for every other video.
    wants_only_cuts = analyses_for(spec.curation) == [CHANGES]
    if not (wants_only_cuts and spec.decoder == "pyav" and draft.is_worth_spooling(spec.layouts)):
        return copy.run(analyse_file, video.info, names), None
    with copy.machine.spools.new() as path:
        changes, spool = copy.run(measure_and_spool, draft, spec.layouts, path)
    return {CHANGES: changes}, spool


def probe_key(uri: str, file: FileInfo, salvage: bool) -> str:
    return fingerprint(_PROBE, public_uri(uri), file.size_bytes, file.version, salvage)


def _fingerprint(identity: str, probe: Probe) -> str:
    return fingerprint(identity, probe.source_uri, probe.version, probe.content_hash, checksum(probe.info))


def _probe(source: Source, copy: LocalCopy, cache: Cache, salvage: bool) -> Probe:
    """The cache holds the file's hash and then its `info`."""
    file, uri, old = source.file or copy.stat(), public_uri(source.uri), source.remembered
    if file.size_bytes == 0:  # a pipe or a device is "empty" too, and opening it could block for ever
        raise Rejected(Reason.UNREADABLE, "the file is empty")
    old = old if old and _still_holds(old, copy, salvage) else None

    def make(_: object) -> dict[str, bytes]:
        with file_faults():
            content_hash = hash_file(copy.path)
        info = old.info if old and old.content_hash == content_hash else copy.run(probe_file, False, salvage)
        return {_PROBE: content_hash.encode() + info}

    key = {_PROBE: probe_key(uri, file, salvage)}
    committed = {_PROBE: old.content_hash.encode() + old.info} if old and old.describes(file) else {}
    # Without a version, nothing says that the file is the one that was probed.
    found = (make(None) if file.version is None else cache.notes(key, committed, make))[_PROBE]
    content_hash, info = found[:_HASH_DIGITS].decode(), found[_HASH_DIGITS:]
    notes = old.notes if old and (old.content_hash, old.info) == (content_hash, info) else {}
    return Probe(uri, file.size_bytes, file.version, content_hash, info, notes)


def _still_holds(old: Probe, copy: LocalCopy, salvage: bool) -> bool:
    """The first release's probes are checked where that costs no download, or where one looks like a cover."""
    info = VideoInfo.from_bytes(old.info)
    if info.has_sound is not None:
        return salvage or not info.salvaged
    is_checked = is_local(old.source_uri) or (len(info.timeline) == 1 and not info.still)
    return not (is_checked and copy.run(needs_corrections))


def _check_id_is_free(source: Source, probe: Probe) -> None:
    """An append adds. Another file with a committed id is a clash, unless it is the same video, moved."""
    for sample in source.committed:
        if sample.clip.row.uri != probe.source_uri and sample.source_hash != probe.content_hash:
            detail = (
                f"the id {sample.clip.row.source_id!r} already belongs to {sample.clip.row.uri}: give ids with "
                "--id_column, or a --video_root above both folders"
            )
            raise Rejected(Reason.DUPLICATE_ID, detail)
