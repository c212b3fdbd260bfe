"""The layout of a routed run: one subdirectory per language, with that language's run and its language profile."""

from contextlib import suppress
from pathlib import Path

from storian.config.run_spec import Recipe
from storian.errors import StorianError
from storian.store.run_record import RUN_RECORD_FILE_NAME, RunRecord

ROUTES_DIRECTORY_NAME = "languages"
LANGUAGE_PROFILE_FILE_NAME = "voice.safetensors"


def get_route_directory(run_directory: Path, route: int) -> Path:
    """Routes are numbered from 1, since route 0 is the base model."""
    return run_directory / ROUTES_DIRECTORY_NAME / str(route)


def read_routes(run_directory: Path | None) -> list[str]:
    """Return the run's languages in route order, or an empty list if it is not a routed run."""
    if not run_directory or not (run_directory / ROUTES_DIRECTORY_NAME).is_dir():
        return []
    return RunRecord.load(run_directory / RUN_RECORD_FILE_NAME).routes


def get_onto_directory(recipe: Recipe) -> Path | None:
    """Return the finished routed run that the recipe's `onto` option adds languages to."""
    onto = recipe.additions["routed"]["onto"]
    return Path(onto).expanduser() if onto else None


def read_onto_key(recipe: Recipe) -> str | None:
    """Return the key of the run that `onto` names, or None if the option is not set."""
    if not (directory := get_onto_directory(recipe)):
        return None
    with suppress(OSError, ValueError, LookupError, TypeError):
        if read_routes(directory):
            return RunRecord.load(directory / RUN_RECORD_FILE_NAME).key
    raise StorianError(
        f"methods.{recipe.name}.onto: '{directory}' is not the directory of a routed run. "
        "Name one under results/NAME/runs/."
    )
