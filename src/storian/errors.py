"""Errors in the user's input, which are shown as one message with no traceback, and helpers for their messages."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class StorianError(Exception):
    """The base class of all user-facing errors. The message names the file or config key, and the fix."""


class UnreadableFileError(StorianError):
    """One file is damaged or unsupported. The other files of its corpus can still be read."""


def suggest_match(value: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice closest to `value`, or lists all `choices` if none is close."""
    choices_by_lowercase = {choice.lower(): choice for choice in choices}
    if matches := difflib.get_close_matches(value.lower(), choices_by_lowercase, n=1):
        return f"Did you mean '{choices_by_lowercase[matches[0]]}'?"
    return f"Choose from: {', '.join(sorted(choices_by_lowercase.values()))}."


def format_truncated_list(items: Iterable[str], max_count: int = 5) -> str:
    """Join the first `max_count` of `items` with commas, and append the number of omitted items."""
    items = list(items)
    return ", ".join(items[:max_count]) + (f" and {len(items) - max_count} more" if len(items) > max_count else "")


@contextmanager
def add_error_context(context: str) -> Iterator[None]:
    """Prefix the message of any StorianError raised in the block with `context`, such as a config path."""
    try:
        yield
    except StorianError as error:
        raise StorianError(f"{context}: {error}") from None


@contextmanager
def require_extra(extra: str, feature: str) -> Iterator[None]:
    """Convert an ImportError in the block to a StorianError that names the package extra which `feature` requires."""
    try:
        yield
    except ImportError:
        raise StorianError(
            f"{feature} requires optional dependencies. Install Storian as `storian[{extra}]`."
        ) from None
