"""A trained model on disk: a run directory or an export. Does not import torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from storian.config.sections import TextNormalizationConfig
from storian.errors import StorianError, format_truncated_list
from storian.models.hub import describe_model, resolve_model_directory
from storian.store.routed_runs import get_route_directory
from storian.store.run_record import EXPORT_RECORD_FILE_NAME, RUN_RECORD_FILE_NAME, ExportRecord, RunRecord


@dataclass(frozen=True)
class TrainedModel:
    directory: Path
    export_record: ExportRecord
    run_record: RunRecord | None = None  # None for an export

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the record of the model at `path`: a run directory, its run.json, or an export directory."""
        path = path.expanduser()
        directory = path.parent if path.name == RUN_RECORD_FILE_NAME else path
        try:
            if (record_path := directory / RUN_RECORD_FILE_NAME).is_file():
                run_record = RunRecord.load(record_path)
                return cls(directory, run_record.to_export_record(), run_record)
            if (record_path := directory / EXPORT_RECORD_FILE_NAME).is_file():
                return cls(directory, ExportRecord.load(record_path))
        except (ValueError, LookupError, TypeError):
            raise StorianError(f"{record_path} is damaged. Copy it again, or run its study again.") from None
        patterns = (f"*/{RUN_RECORD_FILE_NAME}", f"runs/*/{RUN_RECORD_FILE_NAME}")
        runs = sorted(str(match.parent) for pattern in patterns for match in directory.glob(pattern))
        advice = (
            f"Name one of: {format_truncated_list(runs)}."
            if runs
            else "A study's report names its best run, under results/NAME/runs/."
        )
        raise StorianError(f"'{directory}' is not the directory of a trained run or an exported model. {advice}")

    @property
    def family(self) -> str:
        return self.export_record.family

    @property
    def language_token(self) -> str:
        return self.export_record.settings.language_token

    @property
    def normalization(self) -> TextNormalizationConfig:
        return self.export_record.settings.normalization

    @property
    def window(self) -> str:
        """The Whisper input window of the training, or an empty string for a CTC model."""
        return str(self.export_record.settings.training.get("window", ""))

    @property
    def precision(self) -> str:
        """The configured training precision, which may be `auto`."""
        return str(self.export_record.settings.training["precision"])

    @property
    def utterance_durations(self) -> tuple[float, float]:
        """The median and the 95th percentile of the training utterances' durations, in seconds."""
        return self.export_record.data.median_seconds, self.export_record.data.long_seconds

    @property
    def has_joint_search(self) -> bool:
        """Whether the model is decoded with a CTC head and Whisper's decoder together."""
        return (self.directory / "joint_search.json").is_file()

    @property
    def route_directories(self) -> list[Path]:
        """The directory of each language's run, or an empty list if the run is not routed."""
        route_count = len(self.run_record.routes) if self.run_record else 0
        return [get_route_directory(self.directory, route) for route in range(1, route_count + 1)]

    @property
    def pretrained_directory(self) -> Path:
        """The exact base model of an adapter or a routed run. Any other model contains all its weights."""
        if not (self.directory / "adapter_config.json").is_file() and not self.route_directories:
            return self.directory
        record = self.run_record
        if not record or not record.model:
            raise StorianError(
                f"'{self.directory}' is an adapter in the store. Name its directory under a study's runs/."
            )
        if record.revision:
            return resolve_model_directory(record.model, record.revision)
        # A relative `model` is relative to the directory that contains results/NAME/runs/RUN.
        project_directories = self.directory.absolute().parents[3:4]
        candidates = [Path(record.model).expanduser(), *(directory / record.model for directory in project_directories)]
        for candidate in filter(Path.is_dir, candidates):
            if record.model_digest in (None, describe_model(str(candidate))["digest"]):
                return candidate
        raise StorianError(
            f"'{self.directory}' is an adapter for the model in '{record.model}', which is gone or has changed. "
            "Restore it."
        )
