"""The paths of a study's results. Snakemake rules pass wildcards such as "{run}" as the names."""

from dataclasses import dataclass
from pathlib import Path

RESULTS_DIRECTORY = Path("results")
STORE_DIRECTORY = RESULTS_DIRECTORY / "store"
STATES_KEY_FILE_NAME = "key.json"  # in the directory of a run's cached hidden states


@dataclass(frozen=True)
class StudyPaths:
    study_name: str
    results_directory: Path = RESULTS_DIRECTORY

    @property
    def study_directory(self) -> Path:
        return self.results_directory / self.study_name

    # Documented outputs.

    @property
    def scores_path(self) -> Path:
        return self.study_directory / "scores.csv"

    @property
    def report_path(self) -> Path:
        return self.study_directory / "report.html"

    @property
    def runs_directory(self) -> Path:
        return self.study_directory / "runs"

    @property
    def replay_exclusions_path(self) -> Path:
        return self.get_exclusions_path("replay.audio")  # a language's name cannot contain a dot

    def get_split_csv_path(self, language: str) -> Path:
        return self.study_directory / "splits" / f"{language}.csv"

    def get_split_ids_path(self, language: str) -> Path:
        return self.study_directory / "split-ids" / f"{language}.csv"

    def get_split_history_path(self, language: str) -> Path:
        """No rule declares this file as an output, so Snakemake never deletes it."""
        return self.study_directory / "split-history" / f"{language}.json"

    def get_exclusions_path(self, language: str) -> Path:
        return self.study_directory / "left-out" / f"{language}.csv"

    def get_extra_text_exclusions_path(self, language: str) -> Path:
        return self.get_exclusions_path(f"{language}.extra_text")

    def get_run_directory(self, run: str) -> Path:
        return self.runs_directory / run

    def get_run_record_path(self, run: str) -> Path:
        return self.get_run_directory(run) / "run.json"

    def list_run_record_paths(self) -> list[Path]:
        """Return the record of each finished run, including runs that the config no longer names."""
        return sorted(self.runs_directory.glob("*/run.json"))

    def get_hypotheses_path(self, run: str, language: str) -> Path:
        return self.study_directory / "hypotheses" / run / f"{language}.csv"

    def get_table_paths(self, name: str) -> list[Path]:
        return [self.study_directory / "tables" / f"{name}.{extension}" for extension in ("csv", "md", "tex")]

    def get_figure_paths(self, name: str) -> list[Path]:
        return [self.study_directory / "figures" / f"{name}.{extension}" for extension in ("png", "pdf")]

    def get_log_path(self, rule: str, name: str) -> Path:
        return self.study_directory / "logs" / rule / f"{name}.log"

    # Intermediate files, whose formats may change between releases.

    @property
    def work_directory(self) -> Path:
        return self.study_directory / "work"

    @property
    def usage_path(self) -> Path:
        """The corpora, runs and evaluations of the study's latest invocation, for garbage collection."""
        return self.work_directory / "in-use.json"

    @property
    def last_trained_path(self) -> Path:
        return self.work_directory / "last-trained.json"

    @property
    def recheck_marker_path(self) -> Path:
        """If this file exists it is an input of every job, so writing it makes Snakemake rerun them all."""
        return self.work_directory / "recheck.json"

    @property
    def replay_selection_path(self) -> Path:
        return self.work_directory / "replay" / "recordings.json"

    @property
    def replay_digest_path(self) -> Path:
        """The digest of the inputs from which `replay_selection_path` was written."""
        return self.work_directory / "replay" / "input-digest.json"

    def get_pseudo_label_directory(self, run: str) -> Path:
        return self.work_directory / "pseudo-labels" / run

    def get_model_info_path(self, slug: str) -> Path:
        return self.work_directory / "models" / f"{slug}.json"

    def get_corpus_path(self, language: str) -> Path:
        return self.work_directory / "corpora" / f"{language}.json"

    def get_audio_directory(self, language: str) -> Path:
        return self.work_directory / "audio" / language

    def get_split_path(self, language: str) -> Path:
        return self.work_directory / "splits" / f"{language}.json"

    def get_extra_text_path(self, language: str) -> Path:
        return self.work_directory / "extra-text" / f"{language}.json"

    def get_hold_out_path(self, language: str) -> Path:
        """The `hold_out` of the current split, with `auto` resolved."""
        return self.work_directory / "hold-out" / f"{language}.json"

    def get_decoded_path(self, run: str, language: str) -> Path:
        return self.work_directory / "decoded" / run / f"{language}.json"

    def get_score_path(self, run: str, language: str) -> Path:
        return self.work_directory / "scores" / run / f"{language}.json"

    def get_states_index_path(self, experiment: str, run: str) -> Path:
        """The list of the utterances whose hidden states are in the same directory."""
        return self.work_directory / "states" / experiment / run / "index.json"

    def get_drift_path(self, experiment: str, run: str) -> Path:
        return self.work_directory / "drift" / experiment / f"{run}.json"

    def get_table_data_path(self, name: str) -> Path:
        return self.work_directory / "tables" / f"{name}.json"


def find_study_corpora(run_directory: Path) -> list[Path]:
    """Return the corpus manifests of the study that contains `run_directory`. An export or a moved run has none."""
    for directory in (*run_directory.absolute().parents, *run_directory.resolve().parents):
        paths = StudyPaths(directory.name, directory.parent)
        if paths.runs_directory.is_dir() and paths.work_directory.is_dir():
            return sorted(paths.get_corpus_path("*").parent.glob("*.json"))
    return []
