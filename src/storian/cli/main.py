"""The `storian` command. Each command imports what it needs, so that help is instant."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from storian.cli import store as store_commands
from storian.errors import StorianError
from storian.utils.logging import configure_logging, exit_on_user_error, logger
from storian.utils.process import reduce_gc_frequency

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
MAX_ENTRIES_PER_SECTION = 20

TierOption = Annotated[list[str] | None, typer.Option(help="The tier or column that holds the transcription.")]
AudioOption = Annotated[list[str] | None, typer.Option(help="Another directory that holds recordings.")]
ModelArgument = Annotated[Path, typer.Argument(help="A run's directory, or an exported model's.")]
EncodingOption = Annotated[
    str | None, typer.Option(help="The encoding of plain-text files with no byte-order mark. The default is UTF-8.")
]
WithoutItemOption = Annotated[list[str] | None, typer.Option(help="An item, directory or file to leave out.")]
WithoutSpeakerOption = Annotated[list[str] | None, typer.Option(help="A speaker to leave out, under all their names.")]
PermittedOption = Annotated[list[str] | None, typer.Option(help="A restricted item that you may use.")]


@app.callback()
def describe_program() -> None:
    """Speech recognition for languages with a few transcribed hours."""


@app.command("inspect")
def inspect_corpus(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="A corpus's directories, zips or transcripts.")],
    tier: TierOption = None,
    audio: AudioOption = None,
    item_language: Annotated[list[str] | None, typer.Option(help="Read only items with this language code.")] = None,
    without_item: WithoutItemOption = None,
    without_speaker: WithoutSpeakerOption = None,
    permitted: PermittedOption = None,
    encoding: EncodingOption = None,
    drafts: Annotated[bool, typer.Option("--drafts", help="Show unchecked machine drafts too.")] = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print each utterance in place of the summary.")] = False,
    list_all: Annotated[bool, typer.Option("--all", help="List everything, however much.")] = False,
) -> None:
    """Show what would be read from a corpus, what would be left out, and why."""
    from storian.config.sections import SourceConfig
    from storian.config.validation import validate_config
    from storian.corpus.loader import read_corpus
    from storian.corpus.summary import (
        SummarySection,
        format_sections,
        summarize_corpus,
        summarize_exclusions,
        summarize_withdrawal,
    )
    from storian.utils.csv_writer import write_rows

    keys = {"path": paths, "tier": tier, "audio": audio, "permitted": permitted, "item_language": item_language}
    keys |= {"without_items": without_item, "without_speakers": without_speaker}
    source = validate_config(SourceConfig, keys | {"encoding": encoding})
    corpus = read_corpus(source, include_drafts=drafts)
    exclusion_sections = [*summarize_withdrawal(corpus), *summarize_exclusions(corpus)]
    if csv:
        columns = ("recording", "start", "end", "speaker", "text")
        write_rows(
            sys.stdout, columns, ({key: getattr(utterance, key) for key in columns} for utterance in corpus.utterances)
        )
        for line in format_sections(exclusion_sections, None):
            logger.warning("%s", line)
    else:
        sections = [*summarize_corpus(corpus), *(exclusion_sections or [SummarySection("Nothing is left out.")])]
        print(*format_sections(sections, None if list_all else MAX_ENTRIES_PER_SECTION), sep="\n")


@app.command("init")
def initialize_study(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=]PATH...", help="Corpora, each named or not.")
    ] = None,
    tier: TierOption = None,
    encoding: EncodingOption = None,
    out: Annotated[Path, typer.Option(help="The config to write.")] = Path("study.yaml"),
    demo: Annotated[bool, typer.Option("--demo", help="Write the demo and its synthetic speech instead.")] = False,
) -> None:
    """Write a commented config that fits these corpora and this machine."""
    from storian.scaffold.config_writer import write_config
    from storian.scaffold.demo import write_demo

    if demo == bool(paths):
        raise StorianError("Name the directories that hold your recordings and transcripts, or else give --demo.")
    source_keys = {key: value for key, value in {"tier": tier, "encoding": encoding}.items() if value}
    print(write_config(paths, source_keys, out) if paths else write_demo(out))


@app.command("run", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def launch_study(
    context: typer.Context,
    config: Annotated[Path, typer.Argument(help="The study's YAML file.")],
    slurm: Annotated[bool, typer.Option("--slurm", help="Send its jobs to a SLURM cluster.")] = False,
) -> None:
    """Run a study in the current directory. Further options and targets go to Snakemake."""
    from storian.workflow.launcher import run_study

    raise typer.Exit(run_study(config, context.args, slurm))


@app.command("transcribe")
def transcribe_recordings(
    model: ModelArgument,
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Recordings, ELAN files to fill, or directories.")
    ],
    out: Annotated[Path, typer.Option(help="The directory for the drafts.")],
    format_: Annotated[str, typer.Option("--format", help="eaf, textgrid, srt, vtt, txt or csv.")] = "eaf",
    tier: Annotated[list[str] | None, typer.Option(help="The tier to fill, or the name of the new one.")] = None,
    audio: AudioOption = None,
    without_item: WithoutItemOption = None,
    without_speaker: WithoutSpeakerOption = None,
    permitted: PermittedOption = None,
    encoding: EncodingOption = None,
    include_transcribed: Annotated[bool, typer.Option("--all", help="Also recordings that have a transcript.")] = False,
) -> None:
    """Draft transcripts of new recordings, or fill the empty annotations of ELAN files."""
    from storian.config.sections import SourceConfig
    from storian.config.validation import validate_config
    from storian.inference.draft_runner import transcribe_files

    keys = {"path": paths, "tier": tier, "audio": audio, "permitted": permitted, "encoding": encoding}
    source = validate_config(SourceConfig, keys | {"without_items": without_item, "without_speakers": without_speaker})
    raise typer.Exit(0 if transcribe_files(model, source, out.expanduser(), format_, include_transcribed) else 1)


@app.command("export")
def export_model(
    model: ModelArgument,
    output_directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new directory.")],
    format_: Annotated[str, typer.Option("--format", help="transformers or ctranslate2.")] = "transformers",
) -> None:
    """Write a model that loads without Storian, with its model card. Nothing is uploaded."""
    from storian.export import convert

    convert.export_model(model, output_directory.expanduser(), format_)
    print(f"Wrote {output_directory}. Its README.md gives its access conditions and how to load it.")


app.add_typer(store_commands.app, name="store")


def main() -> None:
    reduce_gc_frequency()
    # Windows would write redirected output in a code page that lacks these languages' letters.
    sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    with configure_logging(), exit_on_user_error():
        app()
