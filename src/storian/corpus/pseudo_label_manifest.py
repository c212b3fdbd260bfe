"""The manifest of model-labelled utterances. Their audio is an `AudioTable` in the same directory."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from storian.corpus.manifest import Corpus
from storian.corpus.utterance import Utterance
from storian.utils.atomic_files import read_json, write_json
from storian.utils.logging import logger

MANIFEST_FILE_NAME = "manifest.json"  # in the format of a corpus's manifest
DETAILS_FILE_NAME = "labelling.json"


@dataclass(frozen=True)
class PseudoLabelManifest:
    """An utterance's `recording` is the content digest of its file, so that the manifest holds no path."""

    utterances: list[Utterance]
    language_tokens: dict[str, str]  # by utterance id: the language in which the teacher decoded it
    exclusion_counts: dict[str, int]  # by reason

    def save(self, directory: Path) -> None:
        Corpus(self.utterances).save(directory / MANIFEST_FILE_NAME)
        details = {"language_tokens": self.language_tokens, "exclusion_counts": self.exclusion_counts}
        write_json(directory / DETAILS_FILE_NAME, details)

    @classmethod
    def load(cls, directory: Path) -> Self:
        corpus, details = Corpus.load(directory / MANIFEST_FILE_NAME), read_json(directory / DETAILS_FILE_NAME)
        return cls(corpus.utterances, details["language_tokens"], details["exclusion_counts"])

    def summarize(self) -> dict[str, Any]:
        """Return the counts under the names that `run.json` stores."""
        return {"clips_by_tag": dict(Counter(self.language_tokens.values())), "left_out": self.exclusion_counts}

    def log_summary(self, config_key: str) -> None:
        clip_counts = dict(Counter(self.language_tokens.values()).most_common())
        logger.info("%s: %d model-labelled clips; by language: %s", config_key, len(self.utterances), clip_counts)
        for reason, count in self.exclusion_counts.items():
            logger.warning("%s: left out, %s: %d", config_key, reason, count)
