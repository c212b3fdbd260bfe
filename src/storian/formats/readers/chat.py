"""Reader for CHAT (.cha), the format of CLAN."""

import re
from pathlib import Path
from typing import Any

from storian.errors import UnreadableFileError
from storian.formats.timestamps import MILLISECOND, build_timed_annotation
from storian.formats.transcript import SentenceRecord, Transcript
from storian.utils.text_files import read_bytes, read_text_with_unix_newlines

TIME_BULLET = re.compile(r'\x15(?:%\w+:"[^"\x15]*"_)?(\d+)_(\d+)-?\x15')
# Older files write xx and yy for a single word. rustling deletes those two, so they are searched in the raw tier.
UNTRANSCRIBED_MARKER = re.compile(r"(?<![^\s<])(?:xxx?|yyy?|www)(?![^\s>@.,!?\x15])")
BRACKETED_CODE = re.compile(r"\[[^\[\]]*\]")
# Tokens that rustling retains: events, another speaker's interposed word, older pauses (#1_5) and ellipsis (00the).
NON_SPEECH_TOKEN = re.compile(r"&[=*{}]\S+|(?<!\S)(?:[*{}#]|00(?=[^\W\d]))\S*")


def read_chat(path: Path, encoding: str) -> Transcript:
    """Return the main tier as the tier `text`, and each dependent tier under its name."""
    from rustling.chat import CHAT

    text = read_text_with_unix_newlines(path, None if read_bytes(path).startswith(b"@UTF8") else encoding)
    if "@End" not in text:
        raise UnreadableFileError("it has no @End line, so it is truncated or is not CHAT; restore it from a backup")
    try:
        chat = CHAT.from_strs([text], parallel=False, strict=False, mor_tier=None, gra_tier=None)
        records = [_parse_utterance(utterance) for utterance in chat.utterances() if utterance.participant]
        headers = chat.headers()[0]
        media_header, participants = headers.media or {}, headers.participants
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in rustling's Rust code does not derive from Exception
        raise UnreadableFileError(f"it is not valid CHAT ({error}); run CLAN's CHECK command on it") from None
    transcript = Transcript.from_records(records, media_header.get("filename") or "")
    transcript.speaker_aliases = [
        tuple(dict.fromkeys((participant.code, participant.name.replace("_", " "), participant.name)))
        for participant in participants
        if participant.name
    ]
    return transcript


def _parse_utterance(utterance: Any) -> SentenceRecord:
    """The text is verbatim: it includes repetitions and excludes the transcriber's corrections."""
    main_tier = utterance.tiers[utterance.participant]
    bullets = TIME_BULLET.findall(main_tier) or [("", "")]
    verbatim_text = NON_SPEECH_TOKEN.sub("", utterance.audible or "").replace("+", " ")
    if UNTRANSCRIBED_MARKER.search(BRACKETED_CODE.sub(" ", main_tier)):
        verbatim_text += " xxx"
    dependent_tiers = {name: text for name, text in utterance.tiers.items() if name != utterance.participant}
    annotation = build_timed_annotation(bullets[0][0], bullets[-1][1], MILLISECOND, speaker=utterance.participant)
    return annotation, {"text": verbatim_text} | dependent_tiers
