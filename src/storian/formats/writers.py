"""Serialise a draft in each output format. To add a format, write its function and add it to WRITERS."""

import html
import io
from collections.abc import Callable
from dataclasses import dataclass

from praatio.utilities.constants import INTERVAL_TIER
from praatio.utilities.textgrid_io import getTextgridAsStr

from storian.formats.draft_markers import DRAFT_SUFFIX, DRAFT_TIER_NAME
from storian.formats.elan_writer import ELAN_SUFFIX, format_elan, format_relative_url
from storian.formats.segment import Draft, format_confidence
from storian.utils.csv_writer import write_rows

BYTE_ORDER_MARK = "\ufeff"


@dataclass(frozen=True)
class DraftWriter:
    suffix: str  # of the output file's name
    format_draft: Callable[[Draft], str]


def format_textgrid(draft: Draft) -> str:
    """Return Praat's long text format. Praat requires an empty interval for each gap, which praatio inserts."""
    intervals_by_tier = [
        (draft.tier_name, [(segment.start, segment.end, segment.text) for segment in draft.segments]),
        (DRAFT_TIER_NAME, [(segment.start, segment.end, format_confidence(segment)) for segment in draft.segments]),
    ]
    bounds = {"xmin": 0, "xmax": draft.duration}
    tiers = [
        bounds | {"class": INTERVAL_TIER, "name": name, "entries": intervals} for name, intervals in intervals_by_tier
    ]
    return getTextgridAsStr(bounds | {"tiers": tiers}, "long_textgrid", includeBlankSpaces=True)


def format_srt(draft: Draft) -> str:
    return _format_cues(draft, decimal_separator=",")


def format_webvtt(draft: Draft) -> str:
    return f"WEBVTT\n\n{_format_cues(draft, decimal_separator='.')}"


def _format_cues(draft: Draft, decimal_separator: str) -> str:
    def format_timestamp(time: float) -> str:
        seconds, milliseconds = divmod(round(time * 1000), 1000)
        return f"{seconds // 3600:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}{decimal_separator}{milliseconds:03d}"

    return "".join(
        f"{number}\n{format_timestamp(segment.start)} --> {format_timestamp(segment.end)}\n"
        f"{html.escape(segment.text, quote=False)}\n\n"
        for number, segment in enumerate(draft.segments, start=1)
    )


def format_audacity_labels(draft: Draft) -> str:
    return "".join(f"{segment.start:.3f}\t{segment.end:.3f}\t{segment.text}\n" for segment in draft.segments)


def format_csv(draft: Draft) -> str:
    columns = ("audio", "start", "end", draft.tier_name, DRAFT_TIER_NAME)
    audio_url = format_relative_url(draft.recording, draft.output_path.parent)
    rows = (
        (audio_url, segment.start, segment.end, segment.text, format_confidence(segment)) for segment in draft.segments
    )
    stream = io.StringIO()
    write_rows(stream, columns, (dict(zip(columns, row, strict=True)) for row in rows))
    return BYTE_ORDER_MARK + stream.getvalue()  # without it, Excel decodes the file in the system's code page


# By the value of `--format`.
WRITERS = {
    "eaf": DraftWriter(ELAN_SUFFIX, format_elan),
    "textgrid": DraftWriter(".TextGrid", format_textgrid),
    "srt": DraftWriter(f"{DRAFT_SUFFIX}.srt", format_srt),
    "vtt": DraftWriter(f"{DRAFT_SUFFIX}.vtt", format_webvtt),
    "txt": DraftWriter(f"{DRAFT_SUFFIX}.txt", format_audacity_labels),
    "csv": DraftWriter(".csv", format_csv),
}
