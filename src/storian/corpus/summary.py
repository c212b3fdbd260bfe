"""A textual summary of a corpus, for `storian inspect` and the report."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from storian.audio.constants import MAX_TRAINING_SECONDS
from storian.corpus.manifest import Corpus, CorpusStats, ExclusionRecord, group_by_reason
from storian.corpus.utterance import Utterance, get_total_hours
from storian.errors import format_truncated_list
from storian.text.character_stats import count_graphemes, find_orthography_issues

MIN_LETTERS_PER_SECOND = 0.7  # below this rate, most of a span is silence or untranscribed speech
SILENCE_ALLOWANCE_SECONDS = 5
MAX_LETTERS_SHOWN = 120
MAX_SPEAKERS_SHOWN = 8
MAX_SPEAKER_NAME_CHARACTERS = 20
MAX_TIERS_SHOWN = 12


@dataclass(frozen=True)
class SummarySection:
    heading: str
    entries: list[str] = field(default_factory=list)


def summarize_corpus(corpus: Corpus) -> Iterator[SummarySection]:
    """Yield the corpus's size, languages and tiers, then the likely errors in its text."""
    yield from _summarize_size(corpus)
    if any(corpus.stats.seconds_by_language):
        yield _summarize_languages(corpus.stats)
    yield _summarize_tiers(corpus.stats)
    yield from _summarize_text(corpus)


def _summarize_size(corpus: Corpus) -> Iterator[SummarySection]:
    utterances = corpus.utterances
    durations = [utterance.duration for utterance in utterances]
    yield SummarySection(f"Utterances: {len(utterances)}, from {min(durations):.2f} to {max(durations):.2f} s")
    yield SummarySection(f"Hours: {get_total_hours(utterances):.3f}")
    if corpus.stats.untranscribed_seconds:
        recording_hours, gap_hours = (seconds / 3600 for seconds in corpus.stats.untranscribed_seconds)
        yield SummarySection(
            f"Untranscribed hours: {recording_hours:.3f} in recordings with no transcript, "
            f"{gap_hours:.3f} between lines"
        )
    yield SummarySection(f"Recordings: {len({utterance.recording for utterance in utterances})}")
    speakers = sorted({utterance.speaker for utterance in utterances} - {""})
    names = format_truncated_list((name[:MAX_SPEAKER_NAME_CHARACTERS] for name in speakers), MAX_SPEAKERS_SHOWN)
    yield SummarySection(f"Speakers: {len(speakers)} ({names or 'none named'})")


def _summarize_languages(stats: CorpusStats) -> SummarySection:
    languages = ", ".join(
        f"{codes or 'none stated'} ({seconds / 3600:.2f} h)" for codes, seconds in stats.seconds_by_language.items()
    )
    advice = ". They are read as one; `item_language` selects among them" if stats.has_mixed_languages else ""
    return SummarySection(f"Languages in the metadata: {languages}{advice}")


def _summarize_tiers(stats: CorpusStats) -> SummarySection:
    tier_counts = Counter(tier_name for samples in stats.tier_samples.values() for tier_name in samples)
    tiers = (f"{tier_name} (in {count})" for tier_name, count in tier_counts.most_common())
    entries = [
        f"{transcript_name}, {tier_name}: {sample}"
        for transcript_name, samples in stats.tier_samples.items()
        for tier_name, sample in samples.items()
    ]
    return SummarySection(f"Tiers read: {format_truncated_list(tiers, MAX_TIERS_SHOWN)}", entries)


def _summarize_text(corpus: Corpus) -> Iterator[SummarySection]:
    utterances = corpus.utterances
    graphemes = count_graphemes(utterance.text for utterance in utterances)
    remainder = f" and {len(graphemes) - MAX_LETTERS_SHOWN} more" if len(graphemes) > MAX_LETTERS_SHOWN else ""
    yield SummarySection(f"Letters, commonest first: {' '.join(list(graphemes)[:MAX_LETTERS_SHOWN])}{remainder}")
    sparse_descriptions = list(filter(None, map(_describe_sparse_text, utterances)))
    overlong_ids = [utterance.id for utterance in utterances if utterance.duration > MAX_TRAINING_SECONDS]
    for heading, entries in (
        *find_orthography_issues(graphemes, corpus.stats.punctuation_marks),
        ("Lines with little text for their span; check their times", sparse_descriptions),
        (f"Over {MAX_TRAINING_SECONDS:g} s, so scored but never trained on", overlong_ids),
    ):
        if entries:
            yield SummarySection(f"{heading}: {len(entries)}", entries)


def _describe_sparse_text(utterance: Utterance) -> str:
    """Return a description of `utterance` if it has too little text for its duration, else ""."""
    letter_count = len(utterance.text)
    if letter_count >= MIN_LETTERS_PER_SECOND * (utterance.duration - SILENCE_ALLOWANCE_SECONDS):
        return ""
    return f"{utterance.id}: {letter_count} letters in {utterance.duration:.2f} s"


def summarize_withdrawal(corpus: Corpus) -> Iterator[SummarySection]:
    """Yield the withdrawn speakers' names. For `storian inspect` only: a report may be published."""
    if withdrawn_names := corpus.stats.withdrawn_names:
        yield SummarySection("Withdrawn, under each of these names", [", ".join(names) for names in withdrawn_names])


def summarize_exclusions(corpus: Corpus) -> Iterator[SummarySection]:
    return summarize_by_reason(corpus.exclusions, "Left out")


def summarize_by_reason(exclusions: Iterable[ExclusionRecord], heading: str) -> Iterator[SummarySection]:
    """Yield one section for each reason, titled with `heading`, the reason and its count."""
    for reason, group in group_by_reason(exclusions).items():
        entries = [exclusion.what + (f": {exclusion.detail}" if exclusion.detail else "") for exclusion in group]
        yield SummarySection(f"{heading}, {reason}: {len(entries)}", entries)


def format_sections(sections: Iterable[SummarySection], max_entries: int | None) -> Iterator[str]:
    """Yield lines of text, with at most `max_entries` entries for each section, or all if it is None."""
    for section in sections:
        yield section.heading
        yield from (f"  {entry}" for entry in section.entries[:max_entries])
        if max_entries is not None and len(section.entries) > max_entries:
            yield f"  and {len(section.entries) - max_entries} more (--all lists them)"
