"""What is measured of a whole video before its clips are planned. The results stay with its probe."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from clipmill.curation import borders, duplicates, scenes, transitions
from clipmill.media.info import Margins, VideoInfo
from clipmill.recipe.curation import CurationSettings

# A name ends in the version of the code behind it, and is the analysis's identity in the cache.
CHANGES, SIGNATURE = f"changes/{scenes.ANALYSIS_VERSION}", f"signature/{duplicates.SIGNATURE_VERSION}"
TRANSITIONS = f"transitions/{scenes.ANALYSIS_VERSION}.{transitions.VERSION}"  # it holds the changes too
BORDERS = f"borders/{borders.VERSION}"


@dataclass(frozen=True)
class Analysis:
    wanted: Callable[[CurationSettings], bool]
    measure: Callable[[str, VideoInfo], bytes]


ANALYSES = {
    CHANGES: Analysis(lambda settings: settings.scenes and not settings.transitions, scenes.measure_changes),
    TRANSITIONS: Analysis(lambda settings: settings.transitions, transitions.measure_transitions),
    BORDERS: Analysis(lambda settings: settings.crop_borders, borders.measure_borders),
    SIGNATURE: Analysis(lambda settings: settings.dedup, duplicates.signature),
}


def analyses_for(settings: CurationSettings) -> list[str]:
    return [name for name, analysis in ANALYSES.items() if analysis.wanted(settings)]


def breaks_of(notes: Mapping[str, bytes], settings: CurationSettings) -> list[scenes.Break]:
    if not settings.scenes:
        return []
    if settings.transitions:
        return transitions.find_breaks(notes[TRANSITIONS], settings.scene_threshold, settings.scene_margin)
    cuts = scenes.find_cuts(notes[CHANGES], settings.scene_threshold)
    return scenes.widened(((cut, cut) for cut in cuts), settings.scene_margin, len(notes[CHANGES]))


def borders_of(notes: Mapping[str, bytes], settings: CurationSettings) -> Margins | None:
    return borders.FORMAT.unpack(notes[BORDERS]) if settings.crop_borders else None
