"""Raise SIGTERM and SIGINT as an exception, which can be deferred while weights are partly updated."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_deferral_depth = 0
_is_signal_received = False


class Interrupted(KeyboardInterrupt):
    """A KeyboardInterrupt, so that `except Exception` does not mistake it for a damaged file."""


@contextmanager
def handle_signals() -> Iterator[None]:
    """Raise Interrupted on the first SIGTERM or SIGINT in the block. Restore the previous handlers afterwards."""
    global _is_signal_received
    previous_handlers = _install_handlers()
    try:
        yield
    finally:
        _is_signal_received = False
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)


@contextmanager
def exit_on_signal() -> Iterator[None]:
    """Exit with status 1 on Interrupted. The handlers stay installed, so a repeated signal prints no traceback."""
    try:
        _install_handlers()
        yield
    except Interrupted:
        raise SystemExit(1) from None


@contextmanager
def defer_signals() -> Iterator[None]:
    """Postpone an Interrupted that arises in the block until the outermost such block ends."""
    global _deferral_depth
    _deferral_depth += 1
    was_received_before = _is_signal_received
    try:
        yield
    finally:
        _deferral_depth -= 1
    if _is_signal_received and not was_received_before and not _deferral_depth:
        raise Interrupted


def _install_handlers() -> dict[signal.Signals, Any]:
    """Return the previous handlers."""
    global _is_signal_received
    _is_signal_received = False
    return {number: signal.signal(number, _raise_interrupted) for number in (signal.SIGTERM, signal.SIGINT)}


def _raise_interrupted(signal_number: int, frame: Any) -> None:
    global _is_signal_received
    is_first_signal, _is_signal_received = not _is_signal_received, True
    # SLURM sends SIGTERM twice, and a forked job gets Ctrl-C twice. The second must not abort the checkpoint.
    if is_first_signal and not _deferral_depth:
        raise Interrupted
