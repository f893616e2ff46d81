"""Which committed samples stay, beside those that this build's input gave."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from clipmill.building import tally
from clipmill.building.build import Build
from clipmill.errors import RecipeError
from clipmill.rejections import Reason, Rejection, Stage
from clipmill.samples import Sample

_LOSS_WITHOUT_OVERWRITE = 0.1


@dataclass(frozen=True)
class Loss:
    committed: int
    lost: int


def reconcile(
    fresh: Iterable[Sample], committed: Iterable[Sample], rejections: Iterable[Rejection], build: Build
) -> Iterator[Sample | Loss]:
    """For one `source_id`: its samples in the next commit, then how many committed ones are not among them."""
    old, new, faults = {s.clip.key: s for s in committed}, {s.clip.key: s for s in fresh}, list(rejections)
    is_unreadable = any(fault.stage in (Stage.PROBE, Stage.RENDER) for fault in faults)
    has_become_unfit = not new and any(
        fault.stage in (Stage.PLAN, Stage.ENCODE, Stage.CURATE) for fault in faults
    )
    if build.keeps_samples and (is_unreadable or (build.recipe.output.append and not has_become_unfit)):
        replanned = {sample.clip.row.span for sample in new.values()}
        kept = {key: s for key, s in old.items() if s.clip.row.span not in replanned and _is_whole(s, build)}
        if is_unreadable and any(fault.reason != Reason.DUPLICATE_ID for fault in faults):
            tally.add(clips_kept_unreadable=len(kept))
        yield from kept.values()
    else:
        kept = {}
    for key, sample in new.items():  # the old small members tell later whether its shard can stay
        yield replace(sample, members={**old[key].members, **sample.members}) if key in old else sample
    if old:
        recut = sum(_is_recut(old[key], new[key]) for key in old.keys() & new.keys())
        yield Loss(len(old), len(old.keys() - new.keys() - kept.keys()) + recut)


def _is_recut(old: Sample, new: Sample) -> bool:
    """The same key and video with other frames, as when the scenes change."""
    return old.source_hash == new.source_hash and old.clip.frame_indices != new.clip.frame_indices


def _is_whole(sample: Sample, build: Build) -> bool:
    return sample.members.keys() >= set(build.clip_members)


def total_loss(losses: Iterable[Loss]) -> Loss:
    listed = list(losses)
    return Loss(sum(loss.committed for loss in listed), sum(loss.lost for loss in listed))


def check_loss(loss: Loss, build: Build) -> None:
    if loss.lost > _LOSS_WITHOUT_OVERWRITE * loss.committed and not build.recipe.output.overwrite:
        keep = (
            "" if build.recipe.output.append else "--append to keep those that the input does not list, or "
        )
        raise RecipeError(
            f"this build would drop {loss.lost:,} of the dataset's {loss.committed:,} samples, and nothing was "
            f"committed: add {keep}--overwrite to drop them"
        )
    tally.add(clips_dropped=loss.lost)
