"""Character statistics of a corpus, and the inconsistencies that would train a model on two spellings of one sound."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator

import regex

from storian.config.sections import TextNormalizationConfig
from storian.text.normalization import APOSTROPHES, normalize_text

# Space-separated groups of characters that look alike in most fonts.
CROSS_SCRIPT_HOMOGLYPHS = "aа ɑα cс eе iі jј kκк oоο pрρ sѕ xх yу vν əǝә ɛεє ŋη ɣγ ɸφф"
LATIN_HOMOGLYPHS = "gɡ ʔɂˀ ðđ ɨᵻ 'ʻ :ː꞉ !ǃ |ǀ"
MAX_RARE_COUNT, MAX_RARE_SHARE = 3, 1e-4
MAX_EXAMPLE_LENGTH = 30
DIACRITIC_SUBSTITUTES = "$~@*^=+%#&"  # typed after a letter in place of a diacritic that the keyboard lacks
WORD_INTERNAL_MARK = regex.compile(rf"(?<=[\p{{L}}\p{{M}}])[\p{{P}}\p{{S}}](?=\p{{L}})|[{DIACRITIC_SUBSTITUTES}]")
OPENING_PARENTHESIS_KEY = "(…"  # the key under which `count_marks` counts a word-initial parenthesis
GRAPHEME = regex.compile(r"\X")
APOSTROPHE = regex.compile(f"['{APOSTROPHES}]")

CharacterStats = dict[str, tuple[int, str]]  # a grapheme or a punctuation mark → its count and an example word


def count_marks(texts: Iterable[str], config: TextNormalizationConfig) -> CharacterStats:
    """Count each apostrophe variant in the raw `texts`, and the word-internal marks that normalisation removes."""
    mark_stats: CharacterStats = {}
    for word, word_count in _count_words(texts).items():
        if word.isalpha() or not any(map(str.isalpha, word)):
            continue
        removed_marks = [
            mark for mark in WORD_INTERNAL_MARK.findall(word) if mark not in normalize_text(f"a{mark}a", config)
        ]
        counts_in_word = {OPENING_PARENTHESIS_KEY: 1} if word.startswith("(") and "(" not in config.letters else {}
        counts_in_word |= {mark: word.count(mark) for mark in (*removed_marks, *APOSTROPHE.findall(word))}
        for mark, count_in_word in counts_in_word.items():
            count, example = mark_stats.get(mark, (0, word[:MAX_EXAMPLE_LENGTH]))
            mark_stats[mark] = count + word_count * count_in_word, example
    return mark_stats


def count_graphemes(texts: Iterable[str]) -> CharacterStats:
    """Count each grapheme cluster (a letter with its combining marks) in `texts`. The most frequent comes first."""
    counts, examples = Counter[str](), dict[str, str]()
    for word, word_count in _count_words(texts).items():
        for grapheme in word if word.isascii() else GRAPHEME.findall(word):
            counts[grapheme] += word_count
            examples.setdefault(grapheme, word[:MAX_EXAMPLE_LENGTH])
    return {grapheme: (count, examples[grapheme]) for grapheme, count in counts.most_common()}


def find_orthography_issues(
    grapheme_stats: CharacterStats, mark_stats: CharacterStats
) -> Iterator[tuple[str, list[str]]]:
    """Yield a heading for each type of issue, with a description of each instance. The list may be empty."""
    max_rare_count = max(MAX_RARE_COUNT, MAX_RARE_SHARE * sum(count for count, _ in grapheme_stats.values()))
    rare_graphemes = [grapheme for grapheme, (count, _) in reversed(grapheme_stats.items()) if count <= max_rare_count]
    yield "Rare letters, which may be typos", _format_characters(rare_graphemes, grapheme_stats)

    heading = "Look-alikes, which count as different letters; `replace` makes them one"
    yield heading, [*_find_homoglyphs(grapheme_stats), *_find_diacritic_substitutes(grapheme_stats, mark_stats)]

    apostrophes = [mark for mark in mark_stats if APOSTROPHE.fullmatch(mark)]
    if len(apostrophes) > 1:
        heading = "Kinds of apostrophe, all read as '; `letters` keeps one apart"
        yield heading, _format_characters(apostrophes, mark_stats)
    if OPENING_PARENTHESIS_KEY in mark_stats:
        heading = "Words in parentheses, which are read as spoken; if they are comments, `replace` ( and ) with [ and ]"
        yield heading, _format_characters([OPENING_PARENTHESIS_KEY], mark_stats)

    removed_marks = sorted(
        mark_stats.keys() - {*apostrophes, OPENING_PARENTHESIS_KEY}, key=lambda mark: (-mark_stats[mark][0], mark)
    )
    heading = "Punctuation inside words, which is removed; if it is a letter, list it under `letters`"
    yield heading, _format_characters(removed_marks, mark_stats)


def _count_words(texts: Iterable[str]) -> Counter[str]:
    return Counter(word for text in texts for word in text.split())


def _find_homoglyphs(grapheme_stats: CharacterStats) -> Iterator[str]:
    """Describe each group of look-alike letters that occur together, and each Cyrillic look-alike in Latin text."""
    base_letter_stats = {
        unicodedata.normalize("NFD", grapheme)[0]: stats for grapheme, stats in reversed(grapheme_stats.items())
    } | grapheme_stats
    counts = {grapheme: count for grapheme, (count, _) in grapheme_stats.items()}
    latin_count = sum(count for grapheme, count in counts.items() if regex.match(r"\p{Latin}", grapheme))
    is_mostly_latin = 2 * latin_count > sum(counts.values())
    for group in f"{CROSS_SCRIPT_HOMOGLYPHS} {LATIN_HOMOGLYPHS}".split():
        letters = [letter for letter in group if letter in base_letter_stats]
        if len(letters) > 1 or (is_mostly_latin and any(regex.match(r"\p{Cyrillic}", letter) for letter in letters)):
            yield " beside ".join(_format_characters(letters, base_letter_stats))


def _find_diacritic_substitutes(grapheme_stats: CharacterStats, mark_stats: CharacterStats) -> Iterator[str]:
    """Describe each sequence such as `p$` whose letter also occurs with a diacritic, as in `p̃`."""
    for mark, (_, example) in mark_stats.items():
        if mark not in DIACRITIC_SUBSTITUTES:
            continue
        base_letter = example.lower().partition(mark)[0][-1:]
        for grapheme, (_, grapheme_example) in grapheme_stats.items():
            decomposed = unicodedata.normalize("NFD", grapheme)
            if len(decomposed) > 1 and decomposed[0] == base_letter:
                yield f"{base_letter}{mark} (in {example}) beside {grapheme} (in {grapheme_example})"
                break


def _format_characters(characters: list[str], stats: CharacterStats) -> list[str]:
    descriptions = []
    for character in characters:
        count, example = stats[character]
        unicode_name = unicodedata.name(character[0], f"U+{ord(character[0]):04X}").lower()
        name_prefix = "" if character.isascii() else f"{unicode_name}; "
        descriptions.append(f"{character} ({name_prefix}{count:,}, as in {example})")
    return descriptions
