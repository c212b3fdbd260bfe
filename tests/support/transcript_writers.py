"""A writer for each transcript format, taking a path and (start, end, text) tuples.

A format that supports translations also gets a translation tier, which the reader must not select.
"""

import csv
import datetime
from xml.sax.saxutils import escape

import openpyxl
from praatio import textgrid

from tests.support.samples import write_eaf

TRANSLATION = "what it means"


def format_timestamp(seconds, decimal_mark="."):
    return f"00:{int(seconds // 60):02d}:{seconds % 60:06.3f}".replace(".", decimal_mark)


def format_annotations(template, annotations):
    """Format `template` once per annotation, and concatenate the results."""
    return "".join(
        template.format(
            number=number,
            start=start,
            end=end,
            start_ms=round(start * 1000),
            end_ms=round(end * 1000),
            text=text,
            xml_text=escape(text),
        )
        for number, (start, end, text) in enumerate(annotations, start=1)
    )


def write_rows(path, rows, delimiter="\t"):
    """Write `rows` without any quoting."""
    path.write_text("".join(delimiter.join(map(str, row)) + "\n" for row in rows), "utf-8")


def create_template_writer(template, header="", footer=""):
    def write_transcript(path, annotations):
        path.write_text(header + format_annotations(template, annotations) + footer, "utf-8")

    return write_transcript


def create_subtitle_writer(decimal_mark, header=""):
    def write_subtitles(path, annotations):
        cues = [
            f"{index}\n{format_timestamp(start, decimal_mark)} --> {format_timestamp(end, decimal_mark)}\n"
            f"{escape(text)}\n"
            for index, (start, end, text) in enumerate(annotations)
        ]
        path.write_text(header + "\n".join(cues), "utf-8")

    return write_subtitles


def create_delimited_writer(delimiter, encoding="utf-8"):
    def write_table(path, annotations):
        rows = [("Start", "End", "Text", "Translation"), *((*annotation, TRANSLATION) for annotation in annotations)]
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)

    return write_table


def write_textgrid(path, annotations):
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.IntervalTier("words", annotations, 0, annotations[-1][1]))
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)


def write_workbook(path, annotations):
    workbook = openpyxl.Workbook()
    for row in (["Field trip"], [], [None, "Start", "End", "Text", "Notes"]):
        workbook.active.append(row)
    for start, end, text in annotations:
        workbook.active.append([None, datetime.timedelta(seconds=start), end, text, TRANSLATION])
    workbook.save(path)


# Keyed by file name. Each file except unicode.txt can be paired with a.wav, by its stem or by a media link.
TRANSCRIPT_WRITERS = {
    "a.eaf": lambda path, annotations: write_eaf(path, {"default": annotations}),
    "a.TextGrid": write_textgrid,
    "a.trs": create_template_writer(
        '<Turn speaker="s" startTime="{start}" endTime="{end}"><Sync time="{start}"/>'
        '{xml_text}<Comment desc="x"/></Turn>',
        '<!DOCTYPE Trans SYSTEM "trans-14.dtd"><Trans audio_filename="a"><Episode><Section>',
        "</Section></Episode></Trans>",
    ),
    "a.ixt": create_template_writer(
        '<phrase startTime="{start}" endTime="{end}"><transcription>{xml_text}</transcription>'
        f"<translation>{TRANSLATION}</translation></phrase>",
        "<eopas><interlinear>",
        "</interlinear></eopas>",
    ),
    "a.flextext": create_template_writer(
        '<phrase begin-time-offset="{start_ms}" end-time-offset="{end_ms}">'
        '<item type="segnum" lang="en">{number}</item>'
        f'<item type="txt" lang="qaa">{{xml_text}}</item><item type="lit" lang="en">{TRANSLATION}</item></phrase>',
        "<document><interlinear-text><paragraphs><paragraph><phrases>",
        "</phrases></paragraph></paragraphs></interlinear-text></document>",
    ),
    "pangloss.xml": create_template_writer(
        f'<S><AUDIO start="{{start}}" end="{{end}}"/><FORM>{{xml_text}}</FORM><TRANSL>{TRANSLATION}</TRANSL></S>',
        '<TEXT xmlns="urn:x"><HEADER><SOUNDFILE href="far/a.mp3"/></HEADER>',
        "</TEXT>",
    ),
    "toolbox.xml": create_template_writer(
        "<tb:idGroup><tb:id>s:{number}</tb:id><tb:aud>a {start} {end}</tb:aud><tb:txGroup><tb:tx>{xml_text}</tb:tx>"
        f"<tb:mr>stem</tb:mr></tb:txGroup><tb:fg>{TRANSLATION}</tb:fg></tb:idGroup>",
        '<tb:database xmlns:tb="urn:x">',
        "</tb:database>",
    ),
    "toolbox.txt": create_template_writer(
        f"\\ref s.{{number}}\n\\ELANBegin {{start}}\n\\ELANEnd {{end}}\n\\tx {{text}}\n\\ft {TRANSLATION}\n\n",
        "\\_sh v3.0 400 Text\n\\id story\n",
        "\\ELANMediaURL file:///C:/old%20disk/a.wav\n",
    ),
    "a.cha": create_template_writer(
        f"*AA:\t{{text}} . \x15{{start_ms}}_{{end_ms}}\x15\n%eng:\t{TRANSLATION}\n",
        "@UTF8\n@Begin\n@Participants:\tAA Adult\n@Media:\ta, audio\n",
        "@End\n",
    ),
    "a.srt": create_subtitle_writer(","),
    "a.vtt": create_subtitle_writer(".", "WEBVTT\n\nNOTE not speech\n\n"),
    "a.txt": create_template_writer("{start}\t{end}\t{text}\n"),
    "a.csv": create_delimited_writer(";", "utf-8-sig"),
    "a.tsv": create_delimited_writer("\t"),
    "unicode.txt": create_delimited_writer("\t", "utf-16"),
    "a.xlsx": write_workbook,
}
