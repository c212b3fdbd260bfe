"""A progress bar on a terminal, and periodic log lines elsewhere. Both show the remaining time."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from storian.utils.logging import logger

LOG_INTERVAL_SECONDS = 30


@contextmanager
def track_progress(title: str, total: int) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the progress by an amount, in the unit of `total`."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    start_time = last_log_time = time.monotonic()
    completed = 0.0
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, speed_estimate_period=3600
    ) as progress_bar:
        task_id = progress_bar.add_task(title, total=total)

        def advance_progress(amount: float) -> None:
            nonlocal completed, last_log_time
            completed += amount
            progress_bar.advance(task_id, amount)
            if not console.is_terminal and (now := time.monotonic()) - last_log_time > LOG_INTERVAL_SECONDS:
                remaining = timedelta(seconds=round((now - start_time) * (total - completed) / max(completed, 1)))
                logger.info("%s: %d of %d, about %s remaining", title, completed, total, remaining)
                last_log_time = now

        yield advance_progress
