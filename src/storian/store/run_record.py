"""The typed contents of a run's run.json and of an export's storian.json.

The stored names and the order of the fields are a file format. A run directory can serve as another study's `model`,
whose digest covers run.json, so loading and saving a record must reproduce the file byte for byte.
"""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from storian.config.sections import TextNormalizationConfig
from storian.errors import StorianError
from storian.store.migrations import METHOD_IDS_BY_MODULE, migrate_record
from storian.utils.atomic_files import read_json, write_json

RUN_FORMAT = 1
RUN_RECORD_FILE_NAME = "run.json"
EXPORT_RECORD_FILE_NAME = "storian.json"
EXTRA_TEXT_DIRECTORY_NAME = "extra_text"  # in a run whose joint search has been tuned again with that text
UNUSED_TEXT_WARNING = "extra_text is not used, because it did not improve validation"

# The JSON keys that differ from their field's name.
STORED_NAMES = {
    "name": "run",
    "language_token": "tag",
    "normalization": "spelling",
    "modifiers": "additions",
    "digest": "fingerprint",
    "utterance_count": "utterances",
    "validation_utterance_count": "validation_utterances",
    "skipped_ids": "not_trained_on",
    "language_profile_key": "voice_key",
}


class StoredModel(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: STORED_NAMES.get(name, name),
        populate_by_name=True,
        validate_assignment=True,
        protected_namespaces=(),
    )

    def to_json(self) -> dict[str, Any]:
        """Return the fields that have been loaded or assigned, under their stored names."""
        return self.model_dump(by_alias=True, exclude_unset=True)


class RecordFile(StoredModel):
    format: int

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a record of any release. A damaged file raises ValueError, LookupError or TypeError."""
        record = read_json(path)
        if record["format"] > RUN_FORMAT:
            raise StorianError(
                f"{path} was written by a newer Storian (format {record['format']}). Upgrade to open it."
            )
        return cls.model_validate(migrate_record(record))

    def save(self, path: Path) -> None:
        write_json(path, self.to_json(), indent=1)


class ExportSettings(StoredModel):
    language_token: str
    normalization: TextNormalizationConfig
    training: dict[str, Any]


class DurationSummary(StoredModel):
    hours: float
    utterance_count: int
    median_seconds: float
    long_seconds: float


class ExportRecord(RecordFile):
    """The part of a run's record that transcription needs. It names no utterance and no path."""

    family: str
    settings: ExportSettings
    data: DurationSummary


class RunSettings(StoredModel):
    """The resolved settings in a run's key."""

    training: dict[str, Any]  # a TrainingConfig as the run's release defined it
    options: dict[str, Any]
    added_characters: str
    language_token: str
    normalization: TextNormalizationConfig
    seed: int
    modifiers: dict[str, dict[str, Any]] = {}
    plugin: dict[str, Any] | None = None


class DataSummary(StoredModel):
    digest: str
    utterance_count: int
    hours: float
    median_seconds: float
    long_seconds: float  # the 95th percentile of the training utterances' durations
    validation_utterance_count: int
    noise: str  # the source of the additive noise


class StageSummary(StoredModel):
    """One language of a run's sequence, for the model card. A source is an item and its access conditions."""

    language: str
    hours: float
    hold_out: str | None = None
    sources: list[tuple[str, str]] | None = None  # None if the run's release did not record them
    replayed_sources: list[tuple[str, str]] = []


class ExtraTextSummary(StoredModel):
    """What validation chose for a run's `extra_text`."""

    is_used: bool
    sources: list[dict[str, Any]]  # for each entry, its line counts and its `SourceResult`
    metric: str
    # On validation, averaged over the run's languages. None if every source was dropped before decoding.
    error_rate: float | None = None
    baseline_error_rate: float | None = None
    search: dict[str, Any] = {}
    seconds: float
    key: str  # of the store entry with this result
    # The `key` and `validation_cer` of the run without extra text.
    baseline_key: str
    baseline_cer: float


class RunRecord(RecordFile):
    # Written by training.
    key: str
    name: str = ""
    module: str | None = None  # in place of `method_id` in releases 0.2.0 and 0.3.0
    method_id: str | None = None
    model_digest: str | None = None  # None in release 0.1.0
    family: str
    parent_key: str | None
    algorithm_versions: dict[str, int] = {}
    settings: RunSettings
    data: DataSummary
    updated_weights: int
    validation_cer: float
    best_epoch: int
    curves: list[dict[str, Any]]  # the losses and validation metrics of each epoch
    warnings: list[str]
    notes: dict[str, Any] = {}  # written by methods and plugins
    seconds: float
    resumed_at_steps: list[int] = []
    peak_memory_bytes: int | None
    device: str
    precision: str  # with `auto` resolved
    versions: dict[str, str]  # of Python, Storian and its libraries
    source_digest: str | None = None

    # Added when a study links the run, since studies that share a run name it differently.
    stages: list[StageSummary] = []
    method: str = ""
    model: str = ""
    revision: str | None = None
    language: str = ""
    after: list[str] = []  # the earlier languages of its sequence
    hours: float = 0.0
    budget: str = ""
    skipped_ids: dict[str, list[str]] = {}  # the utterances that cannot be trained on, by reason

    # Only in a `+lm` run, a routed run or a run with extra text, which reuses the weights of the run `weights_key`.
    weights_key: str | None = None
    language_model: dict[str, Any] | None = None
    language_profile_key: str | None = None
    routes: list[str] = []
    extra_text: ExtraTextSummary | None = None

    def remove_extra_text(self) -> Self:
        """Return the record that a trained run has without `extra_text`, whose key is that of its weights."""
        if not (summary := self.extra_text):
            return self
        stored = self.model_dump(by_alias=True, exclude_unset=True, exclude={"extra_text", "weights_key"})
        stored["warnings"] = [warning for warning in self.warnings if warning != UNUSED_TEXT_WARNING]
        return self.model_validate(stored | {"key": summary.baseline_key, "validation_cer": summary.baseline_cer})

    def to_export_record(self) -> ExportRecord:
        return ExportRecord.model_validate(self.to_json() | {"format": RUN_FORMAT})


class RunInputs(StoredModel):
    """The part of a run's record that shows why its key has changed. Earlier releases recorded fewer fields."""

    key: str
    parent_key: str | None
    settings: dict[str, Any]
    data: dict[str, Any]
    model: str = ""
    revision: str | None = None
    model_digest: str | None = None
    family: str | None = None
    module: str | None = None
    method_id: str | None = None
    algorithm_versions: dict[str, int] = {}

    @property
    def data_digest(self) -> str:
        return str(self.data[STORED_NAMES["digest"]])

    def get_method_id(self) -> str | None:
        return METHOD_IDS_BY_MODULE.get(self.module, self.module) if self.module else self.method_id
