"""The `storian store` commands. Each imports its modules on use, so that `storian --help` starts quickly."""

import sys
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import filesize

from storian.errors import StorianError

if TYPE_CHECKING:
    from storian.workflow.garbage_collection import StoreEntry

app = typer.Typer(
    no_args_is_help=True, help="List and prune the store of runs and caches that this directory's studies share."
)


@app.command("list")
def list_entries() -> None:
    """List each run and each type of cache, its size, and the studies that use it."""
    from storian.workflow.garbage_collection import list_store_entries

    _print_entries(list_store_entries())


@app.command("prune")
def prune_store(yes: Annotated[bool, typer.Option("--yes", help="Delete without asking.")] = False) -> None:
    """Delete the entries that no study used when it was last run."""
    from storian.workflow.garbage_collection import list_store_entries, prune_entries, require_no_running_study

    require_no_running_study()
    if not (unused_entries := [entry for entry in list_store_entries() if not entry.used_by]):
        print("Everything in the store is in use.")
        return
    _print_entries(unused_entries)
    if not yes and not sys.stdin.isatty():
        raise StorianError("Nothing was deleted. To delete these, add --yes.")
    if yes or typer.confirm("Delete these permanently?"):
        prune_entries(unused_entries)
        print("Deleted.")


@app.command("keep")
def keep_runs(config: Annotated[Path, typer.Argument(help="The study's YAML file.")]) -> None:
    """After an upgrade, keep the finished runs that would be trained again only because Storian's code changed."""
    from storian.study.plan import Plan
    from storian.workflow.startup import create_status_resolver

    plan = Plan.load([config])
    resolver, runs = create_status_resolver(plan), plan.training_runs.values()
    kept_count = sum(resolver.keep_run(run) for run in sorted(runs, key=lambda run: len(run.lineage)))
    print(f"Kept {kept_count} of the study's {len(runs)} runs.")
    print(*resolver.format_summary(runs), sep="\n")


def _print_entries(entries: "list[StoreEntry]") -> None:
    """Print one line per run, and one per type of cache and set of studies that use it."""
    sizes_by_group = defaultdict(list)
    for entry in entries:
        label = f"{entry.path.name} {entry.description}" if entry.description else ""
        sizes_by_group[entry.entry_type, label, ", ".join(entry.used_by)].append(entry.count_bytes())
    for (entry_type, label, studies), sizes in sizes_by_group.items():
        usage = f"used by {studies}" if studies else "unused"
        print(f"{filesize.decimal(sum(sizes)):>9}  {entry_type} {label or f'({len(sizes)})'}: {usage}")
    print(f"{filesize.decimal(sum(map(sum, sizes_by_group.values()))):>9}  total")
