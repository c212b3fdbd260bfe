"""Classify access conditions. An unrecognized condition counts as closed, because the opposite error leaks data."""

import re

PUBLIC_LICENSE = re.compile(r"\b(cc ?(by|0|zero)|creative ?commons|public ?domain|pddl)")
# Every word of a public licence's name or URL. Any other word is an additional term.
PUBLIC_LICENSE_WORD = re.compile(
    r"cc(by|0|zero)?|by|nc|nd|sa|zero|creative|commons|creativecommons|public|domain|publicdomain|pddl|mark|dedication"
    r"|attribution|non|commercial|noncommercial|share|alike|sharealike|no|(no)?deriv(s|atives?)|works|v?\d+"
    r"|international|universal|unported|generic|australia|au|new|zealand|nz|united|states|us|uk|igo"
    r"|licen[cs]e[sd]?|under|the|a|version|open|https?|www|org|spdx|html|deed|legalcode|en"
)
# PARADISEC's condition for an item that any registered user may download.
ARCHIVE_OPEN_CONDITION = re.compile(r"open( subject to agreeing to( the)?( pdsc| paradisec)? access conditions)?")


def _split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def is_public_license(condition: str, url: str = "") -> bool:
    """Return whether `condition` is Creative Commons or the public domain, with no additional terms.

    `url` identifies a licence whose name omits the issuer, such as "Attribution 4.0 International".
    """
    words = _split_words(condition)
    has_issuer = any(PUBLIC_LICENSE.search(" ".join(source)) for source in (words, _split_words(url)))
    return has_issuer and all(map(PUBLIC_LICENSE_WORD.fullmatch, words))


def is_open_condition(condition: str, url: str = "") -> bool:
    return bool(ARCHIVE_OPEN_CONDITION.fullmatch(" ".join(_split_words(condition)))) or is_public_license(
        condition, url
    )
