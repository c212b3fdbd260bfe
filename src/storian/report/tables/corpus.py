"""The size of each corpus and of its splits."""

from storian.audio.constants import MAX_TRAINING_SECONDS
from storian.corpus.manifest import Corpus
from storian.corpus.utterance import SPLITS, get_total_hours
from storian.report.table import DisplayRow, Row, Table
from storian.store.paths import StudyPaths
from storian.utils.atomic_files import read_json

CAPTION = (
    "The speech that was read: lines before filtering, and the utterances that remain. Lengths are in seconds, and "
    "each split is given as utterances (hours), out of the lines in its list where the corpus has its own. Held out "
    "says what validation and test keep from training: with utterances, test speakers and recordings are also heard in "
    "training; with recordings, a test speaker may be; given is the corpus's own lists. "
    f"Utterances over {MAX_TRAINING_SECONDS:g} s are scored but never trained on. Seen counts test utterances "
    "whose text is also in training. Left out counts lines, files and items, which left-out/ names."
)


def build_table(paths: StudyPaths, hold_out: list[tuple[str, str | None]]) -> Table:
    hold_out = [(name, read_json(paths.get_hold_out_path(name)) if unit == "auto" else unit) for name, unit in hold_out]
    corpora = {language: Corpus.load(paths.get_split_path(language)) for language, _ in hold_out}
    rows = [_build_row(language, unit, [corpora[language]]) for language, unit in hold_out if unit]
    if len(rows) > 1:
        rows.append(_build_row("total", "", [corpora[language] for language, unit in hold_out if unit]))
    rows += [_build_row(language, "reference", [corpora[language]]) for language, unit in hold_out if not unit]
    return Table(CAPTION, rows, list(map(_format_row, rows)))


def _build_row(language: str, hold_out: str, corpora: list[Corpus]) -> Row:
    utterances = [utterance for corpus in corpora for utterance in corpus.utterances]
    durations = [utterance.duration for utterance in utterances]
    row = {
        "language": language,
        "before_filtering": sum(sum(corpus.stats.annotation_counts.values()) for corpus in corpora),
        "utterances": len(utterances),
        "hours": get_total_hours(utterances),
        "shortest": min(durations),
        "longest": max(durations),
        "average": sum(durations) / len(durations),
        "speakers": sum(len({utterance.speaker for utterance in corpus.utterances} - {""}) for corpus in corpora),
        "recordings": sum(len({utterance.recording for utterance in corpus.utterances}) for corpus in corpora),
        "hold_out": hold_out,
    }
    for split in SPLITS:
        split_utterances = [utterance for utterance in utterances if utterance.split == split]
        row |= {split: len(split_utterances), f"{split}_hours": get_total_hours(split_utterances)}
        if hold_out == "given":
            row[f"{split}_before_filtering"] = corpora[0].stats.annotation_counts[split]
    return row | {
        "too_long_to_train": sum(duration > MAX_TRAINING_SECONDS for duration in durations),
        "test_text_seen": sum(map(_count_test_texts_in_training, corpora)),
        "left_out": sum(len(corpus.exclusions) for corpus in corpora),
    }


def _count_test_texts_in_training(corpus: Corpus) -> int:
    training_texts = {utterance.text for utterance in corpus.get_split("train")}
    return sum(utterance.text in training_texts for utterance in corpus.get_split("test"))


def _format_split(row: Row, split: str) -> str:
    original_count = f" of {count:,}" if (count := row.get(f"{split}_before_filtering")) else ""
    return f"{row[split]:,}{original_count} ({row[f'{split}_hours']:.2f})" if row[split] else ""


def _format_row(row: Row) -> DisplayRow:
    return {
        "Language": row["language"],
        "Lines": f"{row['before_filtering']:,}",
        "Utterances": f"{row['utterances']:,}",
        **{key.capitalize(): f"{row[key]:.2f}" for key in ("hours", "shortest", "longest", "average")},
        "Speakers": str(row["speakers"] or ""),
        "Held out": row["hold_out"],
        **{key.capitalize(): _format_split(row, key) for key in SPLITS},
        f"Over {MAX_TRAINING_SECONDS:g} s": str(row["too_long_to_train"] or ""),
        "Seen": str(row["test_text_seen"] or ""),
        "Left out": str(row["left_out"] or ""),
    }
