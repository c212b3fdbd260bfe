"""Ruby text: the pronunciation guide (furigana) that is attached to a base text."""

import regex

# HTML's ruby elements, and the plain-text convention of kana in brackets after a Han character.
RUBY_TEXT = regex.compile(
    r"<(r[tp])\b[^<>]*+>[^<>]*+(?:</\1>)?|</?(?:ruby|rb|rtc)\b[^<>]*+>"
    r"|(?<=\p{Han})(?:《[\p{Hiragana}\p{Katakana}ー]++》|[(（][\p{Hiragana}ー]++[)）])",
    regex.I,
)


def remove_ruby_text(text: str) -> str:
    """Return `text` without ruby tags and pronunciation guides. The base text is retained."""
    return str(RUBY_TEXT.sub("", text))
