"""CSV and TSV tables, including ELAN's tab-delimited exports."""

import pytest

from storian.errors import StorianError
from tests.support.samples import (
    ANNOTATIONS,
    NORMALIZED_ANNOTATIONS,
    TRANSLATED_ANNOTATIONS,
    list_exclusions,
    list_spans,
    read_sample_corpus,
    write_wav,
)
from tests.support.transcript_writers import write_rows

HEADER = ("audio", "start", "end", "text")
ROWS = [("a.wav", *annotation) for annotation in ANNOTATIONS]
ELAN_TIME_FORMATS = [["ss.msec"], ["msec"], ["hh:mm:ss.ms", "ss.msec"], ["hh:mm:ss.ms", "ss.msec", "msec", "PAL"]]


def write_table(path, rows=ROWS, delimiter=",", header=HEADER, preamble="", encoding="utf-8"):
    lines = (delimiter.join(map(str, row)) for row in [header, *rows])
    path.write_bytes((preamble + "\r\n".join(lines)).encode(encoding))


def format_rows(format_time):
    return [(recording, format_time(start), format_time(end), text) for recording, start, end, text in ROWS]


def format_elan_times(start, end, time_formats):
    """Return the start, end and duration cells of ELAN's export, each in all of `time_formats`."""
    formatters = {
        "hh:mm:ss.ms": "00:00:{:06.3f}".format,
        "ss.msec": "{:.3f}".format,
        "msec": lambda seconds: round(seconds * 1000),
        "PAL": lambda seconds: f"00:00:{int(seconds):02d}:{int(seconds % 1 * 25):02d}",
    }
    return [formatters[time_format](seconds) for seconds in (start, end, end - start) for time_format in time_formats]


TABLE_VARIANTS = {
    "comma": {},
    "tab": {"delimiter": "\t"},
    "padded pipe": {"delimiter": " | "},
    "UTF-16": {"delimiter": ", ", "encoding": "utf-16"},
    "title above header": {"preamble": "Recordings, 2019\r\n\r\n", "encoding": "utf-8-sig"},
    "column aliases": {"header": (" File name", "Begin Time", "END", "Transcription")},
    "decimal comma": {"delimiter": ";", "rows": format_rows(lambda seconds: str(seconds).replace(".", ","))},
    "clock times": {
        "rows": [(recording, f"00:00:0{start}", f"0:0{end}00", text) for recording, start, end, text in ROWS]
    },
    "milliseconds": {
        "header": ("audio", "start_ms", "end (ms)", "text"),
        "rows": format_rows(lambda seconds: seconds * 1000),
    },
    "duration": {
        "header": ("audio", "start", "duration", "text"),
        "rows": [(recording, start, end - start, text) for recording, start, end, text in ROWS],
    },
    "no recording column": {"header": HEADER[1:], "rows": ANNOTATIONS},
    "empty rows and repeated header": {"rows": [ROWS[0], ("", "", "", ""), (), HEADER, *ROWS[1:]]},
    "Windows path": {"rows": [("C:\\field\\A.WAV", *annotation) for annotation in ANNOTATIONS]},
    "unclosed quote in TSV": {"delimiter": "\t", "rows": [("a.wav", 0.2, 1.0, '"Zela m̃oti varu.'), *ROWS[1:]]},
}


@pytest.mark.parametrize("options", TABLE_VARIANTS.values(), ids=TABLE_VARIANTS)
def test_table_variants(corpus_directory, options):
    write_table(corpus_directory / "a.csv", **options)
    corpus = read_sample_corpus(corpus_directory)
    assert (list_spans(corpus), corpus.exclusions) == (NORMALIZED_ANNOTATIONS, [])


def test_invalid_rows_are_reported_and_valid_rows_are_read(corpus_directory):
    invalid_rows = [
        ("a.wav", "soon", 3.4, "x"),
        ("a.wav", 3.1, 3.4, "unquoted, comma"),
        ("b.wav", 0, 1, "x"),
        ("a.wav", 3.1, "", "x"),
    ]
    write_table(corpus_directory / "list.csv", ROWS + invalid_rows)
    corpus = read_sample_corpus(corpus_directory)
    assert list_spans(corpus) == NORMALIZED_ANNOTATIONS
    assert list_exclusions(corpus) == {
        "line not read": ["list.csv line 5", "list.csv line 6", "list.csv line 8"],
        "recording not found": ["list.csv line 7"],
    }


def test_unclosed_quotation_mark_in_csv_is_rejected(corpus_directory):
    write_table(corpus_directory / "list.csv", [("a.wav", 0.2, 1.0, '"Zela'), *ROWS[1:]])
    with pytest.raises(StorianError, match="quotation mark"):
        read_sample_corpus(corpus_directory)


@pytest.mark.parametrize("time_formats", ELAN_TIME_FORMATS)
@pytest.mark.parametrize(
    "labels", [("Begin Time", "End Time", "Duration"), ("Temps de départ", "temps de fin", "Durée")]
)
def test_elan_export_with_one_column_per_tier(corpus_directory, time_formats, labels):
    header = [*(f"{label} - {time_format}" for label in labels for time_format in time_formats), "Ana", "Bo", "ft"]
    rows = [
        [*format_elan_times(start, end, time_formats), *((text, "") if index != 1 else ("", text)), "What it means"]
        for index, (start, end, text) in enumerate(ANNOTATIONS)
    ]
    write_rows(corpus_directory / "a.txt", [['"#file:///C:/a.wav -- offset: 0"'], header, *rows])
    corpus = read_sample_corpus(corpus_directory)
    assert (list_spans(corpus), corpus.exclusions) == (NORMALIZED_ANNOTATIONS, [])
    assert [utterance.speaker for utterance in corpus.utterances] == ["Ana", "Bo", "Ana"]


@pytest.mark.parametrize("time_formats", ELAN_TIME_FORMATS)
@pytest.mark.parametrize("participant_cells", [["AA"], [""], []])
@pytest.mark.parametrize("file_name", ["a.txt", "a.tsv"])
def test_elan_export_with_one_row_per_annotation(corpus_directory, time_formats, participant_cells, file_name):
    rows = [
        [tier_name, *participant_cells, *format_elan_times(start, end, time_formats), text]
        for tier_name, annotations in (("ft", TRANSLATED_ANNOTATIONS), ("tx", ANNOTATIONS))
        for start, end, text in annotations
    ]
    write_rows(corpus_directory / file_name, rows)
    corpus = read_sample_corpus(corpus_directory)
    assert (list_spans(corpus), corpus.exclusions) == (NORMALIZED_ANNOTATIONS, [])
    assert {utterance.speaker for utterance in corpus.utterances} == {"".join(participant_cells)}


def test_elan_export_of_several_files_pairs_each_row_by_its_file_column(corpus_directory):
    write_wav(corpus_directory / "b.wav")
    stems = ["a", "a", "b"]
    rows = [
        ["tx", "", *annotation, f"{stem}.eaf", f"C:\\x\\{stem}.eaf"]
        for stem, annotation in zip(stems, ANNOTATIONS, strict=True)
    ]
    write_rows(corpus_directory / "export.txt", rows)
    corpus = read_sample_corpus(corpus_directory)
    assert list_spans(corpus) == NORMALIZED_ANNOTATIONS
    assert [utterance.recording for utterance in corpus.utterances] == ["a.wav", "a.wav", "b.wav"]


def test_text_columns_without_a_header_are_separate_tiers(corpus_directory):
    rows = [
        [*annotation, translation]
        for annotation, (*_, translation) in zip(ANNOTATIONS, TRANSLATED_ANNOTATIONS, strict=True)
    ]
    write_rows(corpus_directory / "a.txt", rows)
    with pytest.raises(StorianError, match=r"(?s)column 3: Zela.*column 4: The meaning"):
        read_sample_corpus(corpus_directory)
    assert list_spans(read_sample_corpus(corpus_directory, tier="column 3")) == NORMALIZED_ANNOTATIONS


def test_table_with_unknown_column_names_is_rejected(corpus_directory):
    rows = [(*annotation, "meaning") for annotation in ANNOTATIONS * 2]
    write_rows(corpus_directory / "a.tsv", [("t0", "t1", "x", "y"), *rows])
    with pytest.raises(StorianError, match="line 1 has no recognized column names"):
        read_sample_corpus(corpus_directory)


@pytest.mark.parametrize("settings", [{}, {"tier": "tx"}])
def test_rows_of_translation_tier_do_not_fill_transcription_gaps(corpus_directory, settings):
    rows = [
        (start, tier_name, text, end)
        for tier_name, annotations in (("tx", ANNOTATIONS[:2]), ("ft", TRANSLATED_ANNOTATIONS))
        for start, end, text in annotations
    ]
    write_table(corpus_directory / "a.csv", rows, header=("tmin", "tier", "text", "tmax"))
    assert list_spans(read_sample_corpus(corpus_directory, **settings)) == NORMALIZED_ANNOTATIONS[:2]


def test_comment_column_in_rows_without_text_is_not_a_second_speaker(corpus_directory):
    rows = [(*ANNOTATIONS[0], ""), (*ANNOTATIONS[1][:2], "", "Suara terlalu pelan."), (*ANNOTATIONS[2], "")]
    write_table(corpus_directory / "a.csv", rows, header=("start", "end", "text", "problem"))
    corpus = read_sample_corpus(corpus_directory)
    assert list_spans(corpus) == NORMALIZED_ANNOTATIONS[::2]
    assert list_exclusions(corpus)["tier not read"] == ["a.csv tier problem"]
