"""The package's logger, which writes to standard error, and the top-level error handler."""

import errno
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from storian.errors import StorianError

logger = logging.getLogger("storian")
DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
DISK_FULL_MESSAGE = (
    "The disk or your quota is full. Finished runs are intact. Free some space, for example with "
    "`storian store prune`, then rerun the same command."
)


class _StderrHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, because a live progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


@contextmanager
def configure_logging(log_path: Path | None = None) -> Iterator[None]:
    """Write INFO and higher records to standard error, and also to `log_path` if it is given."""
    handlers: list[logging.Handler] = [_StderrHandler()]
    if log_path:
        handlers.append(logging.FileHandler(log_path, mode="w", encoding="utf-8"))
    previous_handlers, logger.handlers = logger.handlers, handlers
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.handlers = previous_handlers
        for handler in handlers:
            handler.close()


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """On a StorianError or a full disk, log the message without a traceback and exit with status 1."""
    try:
        yield
    except StorianError as error:
        logger.error("Error: %s", error)
        raise SystemExit(1) from None
    except Exception as error:
        # Arrow and safetensors wrap the OSError in their own exception types, so only its text identifies it.
        if not any(os.strerror(number) in str(error) for number in DISK_FULL_ERRNOS):
            raise
        logger.error("Error: %s", DISK_FULL_MESSAGE)
        raise SystemExit(1) from None
