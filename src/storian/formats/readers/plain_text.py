"""Reader for .txt and .lab files, which contain Toolbox fields, a table, Audacity labels, or the text of one clip."""

import re
from pathlib import Path

from storian.errors import UnreadableFileError
from storian.formats.readers.delimited import has_table_header, parse_delimited, parse_headerless
from storian.formats.readers.header_inference import TIME_CELL, infer_header
from storian.formats.readers.toolbox import is_toolbox, parse_toolbox
from storian.formats.timestamps import build_timed_annotation
from storian.formats.transcript import Annotation, SentenceRecord, Tier, Transcript
from storian.utils.text_files import read_text_with_unix_newlines

LABEL_TEMPLATE = r'\s*"?({time})"?{delimiter}"?({time})"?(?:{delimiter}(.*))?'  # start, end and optional text
DELIMITED_LABEL = re.compile(LABEL_TEMPLATE.format(time=TIME_CELL.pattern, delimiter=r" *[\t;|]\s*"))
# Between commas or spaces an integer may be a word of the text, so a time must contain a period or a colon.
SPACED_LABEL = re.compile(LABEL_TEMPLATE.format(time=r"\d+[.:][\d:.]+", delimiter=r"[, ] *"))
ADJACENT_TIME_COLUMNS = re.compile(rf"(?:^|\t){TIME_CELL.pattern}\t{TIME_CELL.pattern}\t", re.M)


def read_plain_text(path: Path, encoding: str) -> Transcript:
    """Detect the format from the content. A file without any times is returned as an untimed transcript."""
    text = read_text_with_unix_newlines(path, encoding)
    if is_toolbox(text):
        return parse_toolbox(text)
    if has_table_header(text):
        return parse_delimited(path, text)
    # These three columns alone are parsed as labels: quotation marks are literal, and invalid lines are reported.
    if (table_layout := infer_header(text, "\t")) and table_layout[0] != ["start", "end", "text"]:
        return parse_headerless(text, *table_layout)
    matches_by_row_number = {
        row_number: DELIMITED_LABEL.fullmatch(line) or SPACED_LABEL.fullmatch(line)
        for row_number, line in enumerate(text.split("\n"), start=1)
        if line.strip() and not line.startswith("\\")  # a backslash starts the frequency range of an Audacity label
    }
    if any(matches_by_row_number.values()):
        return Transcript.from_records(
            _parse_label(match, row_number) for row_number, match in matches_by_row_number.items()
        )
    if table_layout := infer_header(text, ",;|"):
        return parse_headerless(text, *table_layout)
    if ADJACENT_TIME_COLUMNS.search(text):
        raise UnreadableFileError("it has no header row; add a header with the columns start, end and text")
    return Transcript([Tier("text", [Annotation(" ".join(text.split()))])], is_untimed=True)


def _parse_label(match: re.Match[str] | None, row_number: int) -> SentenceRecord:
    """A line that is not a label gets a placeholder text, so that it is reported and not dropped as empty."""
    if not match:
        return build_timed_annotation(None, None, row_number=row_number), {"text": "?"}
    return build_timed_annotation(match[1], match[2], row_number=row_number), {"text": match[3] or ""}
