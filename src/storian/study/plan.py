"""The runs, evaluations, tables and figures that a validated config defines."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from storian.config.model_families import NO_MODEL
from storian.config.run_spec import BaseModelSpec, LanguageSpec, RunSpec
from storian.config.sections import SourceConfig, TextNormalizationConfig, select_fields
from storian.config.study_config import StudyConfig, get_model_slug
from storian.config.validation import validate_config
from storian.config.yaml_loader import load_config_files
from storian.store.paths import StudyPaths
from storian.study.experiments import parse_experiment
from storian.study.experiments.drift import DriftExperiment
from storian.study.input_digests import InputDigests, compute_input_digests, get_corpus_config_path
from storian.study.report_specs import build_report_specs
from storian.utils.hashing import compute_digest


class Plan:
    def __init__(self, config: StudyConfig, input_digests: InputDigests | None = None) -> None:
        """If `input_digests` is None, compute them, which lists every archive of the study."""
        self.config = config
        self.paths = StudyPaths(config.name)
        self.experiments = {name: parse_experiment(config, name) for name in config.experiments}
        self.evaluations = {
            evaluation.id: evaluation
            for experiment in self.experiments.values()
            for evaluation in experiment.get_evaluations()
        }
        evaluated_runs = [evaluation.run for evaluation in self.evaluations.values()]
        stages = [stage for run in evaluated_runs if isinstance(run, RunSpec) for stage in run.lineage]
        # `runs` also has those that only add a language model or a router to one of `training_runs`.
        self.training_runs = {run.name: run for run in map(RunSpec.get_training_run, stages)}
        self.runs = self.training_runs | {run.name: run for run in stages}
        self.models = {get_model_slug(run.model): run.model for run in evaluated_runs if run.model != NO_MODEL}
        self.tables, self.figures = build_report_specs(
            config, self.experiments, list(self.evaluations), list(self.training_runs)
        )
        self.input_digests = input_digests or compute_input_digests(config, stages)

    @classmethod
    def load(cls, config_paths: Iterable[str | Path], overrides: dict[str, Any] | None = None) -> Self:
        return cls(validate_config(StudyConfig, load_config_files(config_paths, overrides or {})))

    def get_targets(self) -> list[Path]:
        """Return the files that a complete study has."""
        paths = self.paths
        return [
            paths.scores_path,
            paths.report_path,
            *map(paths.get_split_csv_path, self.config.corpora),
            *(paths.get_hypotheses_path(run_name, corpus_name) for run_name, corpus_name in self.evaluations),
            *(path for name in self.tables for path in paths.get_table_paths(name)),
            *(path for name in self.figures for path in paths.get_figure_paths(name)),
        ]

    def get_config_path(self, corpus_name: str) -> str:
        """Return the corpus's key in the config, such as `languages.nafsan`."""
        return get_corpus_config_path(self.config, corpus_name)

    def get_source_digest(self, corpus_name: str) -> str:
        """Return a digest of the settings that select the corpus's utterances, without those left at their default."""
        source = SourceConfig(**select_fields(SourceConfig, self.config.corpora[corpus_name]))
        return compute_digest(source.model_dump(exclude_defaults=True))

    def get_run_languages(self, run: RunSpec) -> dict[str, LanguageSpec]:
        """Return the language of `run`, and those of the earlier stages that it replays."""
        return {
            name: LanguageSpec(
                tag=self.config.languages[name].language_token if run.family == "whisper" else "",
                spelling=TextNormalizationConfig(**select_fields(TextNormalizationConfig, self.config.languages[name])),
                hold_out=self.config.get_hold_out(name),
            )
            for name in (stage.language for stage in [run, *run.replayed_stages])
        }

    def get_text_languages(self, run: RunSpec) -> list[str]:
        """Return the languages whose `extra_text` the job that creates `run` reads. A routed run's is in its routes."""
        if run.recipe.adapter or not run.recipe.has_language_model:
            return []
        names = (stage.language for stage in [run, *run.replayed_stages])
        return [name for name in names if self.config.languages[name].extra_text]

    def get_drift_run(self, experiment_name: str, run_name: str) -> tuple[DriftExperiment, RunSpec | BaseModelSpec]:
        """Return a drift experiment, and the run or base model `run_name` whose hidden states it compares."""
        experiment = self.experiments[experiment_name]
        assert isinstance(experiment, DriftExperiment)
        base_models = {base.name: base for base in map(self.config.get_base_model, experiment.resolve_recipes())}
        return experiment, self.runs.get(run_name) or base_models[run_name]

    def get_model_inputs(self, run: RunSpec | BaseModelSpec) -> tuple[str | None, list[Path]]:
        """Return the slug of the run's pretrained model and its fetch job's output, or (None, []) if it has none."""
        slug = None if run.model == NO_MODEL else get_model_slug(run.model)
        return slug, [self.paths.get_model_info_path(slug)] if slug else []
