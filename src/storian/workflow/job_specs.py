"""The input files and the params of each job of a plan. Does not import torch."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from storian.config.run_spec import BaseModelSpec, RunSpec
from storian.config.sections import SourceConfig, TextNormalizationConfig, select_fields
from storian.store.source_digests import compute_stage_source_digest
from storian.study.experiments.drift import DriftExperiment
from storian.study.plan import Plan
from storian.study.report_specs import ReportSpec
from storian.utils.hashing import compute_digest, compute_listing_digest, to_canonical_json


@dataclass(frozen=True)
class JobSpec:
    inputs: list[str]
    params_json: str  # one key-sorted JSON string, the only type of param whose changes Snakemake reliably detects


class JobSpecBuilder:
    """A job's params hold only the settings that its stage reads, so a change to any other does not rerun it."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.config, self.paths = plan, plan.config, plan.paths
        self._producer_digests: dict[Path, str] = {}

    def build_job(self, output_path: Path) -> JobSpec:
        """Return the job that writes `output_path`, which must be an input of some job of the plan."""
        return self._producers[output_path]()

    def build_fetch_job(self, slug: str) -> JobSpec:
        model = self.plan.models[slug]
        files_digest = compute_listing_digest(path for path in Path(model).expanduser().glob("*") if path.is_file())
        return self._build_job("fetch", [], {"model": model, "slug": slug}, files_digest)

    def build_ingest_job(self, language: str) -> JobSpec:
        settings = {
            "language": language,
            "source": select_fields(SourceConfig, self.config.corpora[language]),
            "test_only": language in self.config.references,
            "input_digest": self.plan.input_digests.corpora[language],
        }
        return self._build_job("ingest", [], settings)

    def build_split_job(self, language: str) -> JobSpec:
        split = self.config.get_split_config(language)
        settings = {
            "language": language,
            "split": split and split.model_dump(),
            "source_digest": self.plan.get_source_digest(language),
        }
        return self._build_job(
            "split", [self.paths.get_corpus_path(language)], settings, self.plan.input_digests.pinned_splits[language]
        )

    def build_extra_text_job(self, language: str) -> JobSpec:
        config = self.config.languages[language]
        settings = {
            "language": language,
            "source": select_fields(SourceConfig, config),
            "entries": [entry.model_dump() for entry in config.extra_text],
        }
        inputs = [self.paths.get_split_path(language)]
        return self._build_job("extra_text", inputs, settings, self.plan.input_digests.extra_texts[language])

    def compute_replay_input_digest(self) -> str:
        """Return a digest of everything that the selection of replay recordings depends on."""
        assert self.config.replay_audio
        split_digests = [
            self._get_producer_digest(self.paths.get_split_path(name)) for name in sorted(self.config.corpora)
        ]
        return compute_digest(
            self.config.replay_audio.model_dump(), self.plan.input_digests.replay_audio, split_digests
        )

    def build_select_replay_job(self) -> JobSpec:
        assert self.config.replay_audio
        corpora = sorted(self.config.corpora)
        settings = {
            "replay_audio": self.config.replay_audio.model_dump(),
            "corpora": corpora,
            "input_digest": self.compute_replay_input_digest(),
        }
        return self._build_job("select_replay", map(self.paths.get_split_path, corpora), settings)

    def build_pseudo_label_job(self, name: str) -> JobSpec:
        """The job has the inputs of the run's training, since it labels nothing if the run's key is in the store."""
        return self._build_job("pseudo_label", *self._describe_training(self.plan.runs[name]))

    def build_train_job(self, name: str) -> JobSpec:
        """Return the job that creates the run `name`. A `+lm` run or a routed run reuses another run's weights."""
        run = self.plan.runs[name]
        if run.recipe.language_model:
            return self._build_tune_job(run)
        if run.recipe.adapter:
            return self._build_route_job(run)
        inputs, settings = self._describe_training(run)
        if settings["has_replay_audio"]:
            inputs.append(self.paths.get_pseudo_label_directory(name))
        settings["text_languages"] = self.plan.get_text_languages(run)
        inputs += map(self.paths.get_extra_text_path, settings["text_languages"])
        return self._build_job("train", inputs, settings)

    def build_decode_job(self, name: str, language: str) -> JobSpec:
        run = self.plan.evaluations[name, language].run
        # The short window raises the error rate of a model that was not trained on the language with that window.
        language_token, window, precision = self.config.corpora[language].code, "padded", self.config.training.precision
        is_trained_language = isinstance(run, RunSpec) and any(stage.language == language for stage in run.lineage)
        # A routed run gets the same language token as the base model, since its router must identify the language.
        if isinstance(run, RunSpec) and language in self.config.languages and not run.recipe.adapter:
            language_token = self.config.languages[language].language_token
        if isinstance(run, RunSpec) and is_trained_language:
            window, precision = run.recipe.training.window, run.recipe.training.precision
        if run.family != "whisper":
            language_token = window = ""
        settings = {
            "language": language,
            "language_token": language_token,
            "window": window,
            "precision": precision,
            "is_trained_language": is_trained_language,
        }
        return self._build_inference_job("decode", run, [language], settings)

    def build_score_job(self, name: str, language: str) -> JobSpec:
        run, corpus = self.plan.evaluations[name, language].run, self.config.corpora[language]
        _, weight_inputs = self._get_weight_inputs(run)
        inputs = [self.paths.get_decoded_path(name, language), self.paths.get_split_path(language), *weight_inputs]
        settings = {
            "run": name,
            "language": language,
            "model": run.model,
            "run_ids": {"data_id": run.data_id, "group_id": run.group_id} if isinstance(run, RunSpec) else None,
            "is_reference": language in self.config.references,
            "metric": corpus.metric,
            "normalization": select_fields(TextNormalizationConfig, corpus),
        }
        return self._build_job("score", inputs, settings)

    def build_collect_job(self) -> JobSpec:
        evaluations = sorted(self.plan.evaluations)
        inputs = [self.paths.get_score_path(*evaluation) for evaluation in evaluations]
        return self._build_job("collect", inputs, {"evaluations": evaluations})

    def build_states_job(self, experiment: str, name: str) -> JobSpec:
        drift, run = self.plan.get_drift_run(experiment, name)
        languages = drift.get_eval_languages()
        settings = {
            "experiment": experiment,
            "language_tokens": [(language, self.config.languages[language].language_token) for language in languages],
            "utterances_per_language": drift.utterances,
        }
        return self._build_inference_job("states", run, languages, settings)

    def build_drift_job(self, experiment: str, name: str) -> JobSpec:
        base = self.config.get_base_model(self.plan.runs[name].recipe).name
        inputs = [self.paths.get_states_index_path(experiment, run) for run in (base, name)]
        return self._build_job("drift", inputs, {"experiment": experiment, "base": base, "run": name})

    def build_table_job(self, name: str) -> JobSpec:
        return self._build_report_job("table", name, self.plan.tables[name])

    def build_figure_job(self, name: str) -> JobSpec:
        return self._build_report_job("figure", name, self.plan.figures[name])

    def build_page_job(self) -> JobSpec:
        plan, paths = self.plan, self.paths
        inputs = [
            *map(paths.get_table_data_path, plan.tables),
            *map(self._get_figure_path, plan.figures),
            *map(paths.get_split_path, self.config.corpora),
            *map(paths.get_run_record_path, plan.runs),
            *(paths.get_score_path(*evaluation) for evaluation in plan.evaluations),
        ]
        settings = {
            "config": self.config.model_dump(exclude={"cluster"}),
            "tables": [(name, table.module_name) for name, table in plan.tables.items()],
            "figures": [(name, figure.module_name, figure.arguments) for name, figure in plan.figures.items()],
            "corpora": list(self.config.corpora),
            "runs": list(plan.runs),
            "evaluations": list(plan.evaluations),
        }
        return self._build_job("page", inputs, settings)

    def _describe_training(self, run: RunSpec) -> tuple[list[Path], dict[str, Any]]:
        """Return the input files and the settings from which a job builds the run's training task."""
        (slug, model_inputs), languages = self.plan.get_model_inputs(run), self.plan.get_run_languages(run)
        has_replay_audio = bool(run.recipe.uses_replay_audio and self.config.replay_audio)
        inputs = [
            *model_inputs,
            *map(self.paths.get_split_path, [*languages, *run.recipe.training.extend_vocabulary]),
            *self._get_parent_inputs(run),
            *([self.paths.replay_selection_path] if has_replay_audio else []),
        ]
        settings = {
            "run": run.model_dump(),
            "slug": slug,
            "languages": {name: language.model_dump() for name, language in languages.items()},
            "has_replay_audio": has_replay_audio,
        }
        return inputs, settings

    def _build_tune_job(self, run: RunSpec) -> JobSpec:
        language, (slug, inputs) = self.config.languages[run.language], self._get_weight_inputs(run.get_training_run())
        text_languages = self.plan.get_text_languages(run)
        inputs += [self.paths.get_split_path(run.language), *map(self.paths.get_extra_text_path, text_languages)]
        settings = {
            "run": run.model_dump(),
            "slug": slug,
            "normalization": select_fields(TextNormalizationConfig, language),
            "metric": language.metric,
            "text_languages": text_languages,
        }
        return self._build_job("tune", inputs, settings)

    def _build_route_job(self, run: RunSpec) -> JobSpec:
        slug, inputs = self._get_weight_inputs(run.get_training_run())
        inputs += [self.paths.get_split_path(run.language), *self._get_parent_inputs(run)]
        settings = {"run": run.model_dump(), "slug": slug}
        return self._build_job("route", inputs, settings, self.plan.input_digests.onto_keys.get(run.recipe.name))

    def _build_inference_job(
        self, stage: str, run: RunSpec | BaseModelSpec, languages: list[str], settings: dict[str, Any]
    ) -> JobSpec:
        """Return a job that applies the model of `run` to the audio of `languages`."""
        slug, inputs = self._get_weight_inputs(run)
        inputs += map(self.paths.get_split_path, languages)
        model = {"run": run.name, "family": run.family, "slug": slug, "is_adapted": isinstance(run, RunSpec)}
        return self._build_job(stage, inputs, model | settings)

    def _build_report_job(self, stage: str, name: str, spec: ReportSpec) -> JobSpec:
        module = f"storian.report.{stage}s.{spec.module_name}"
        return self._build_job(stage, spec.inputs, {"name": name, "module": module, "arguments": spec.arguments})

    def _build_job(
        self, stage: str, inputs: Iterable[Path], settings: dict[str, Any], external_digest: str | None = None
    ) -> JobSpec:
        """`settings` are the keyword arguments of the stage's `main`.

        `external_digest` covers files that the job reads but no rule creates, so that the job reruns if they change.
        """
        input_paths = list(dict.fromkeys(inputs))
        params = {
            "stage": stage,
            "study": self.config.name,
            "settings": settings,
            "source_digest": compute_stage_source_digest(stage),
            "external_digest": external_digest,
            # Snakemake does not detect a change to a job whose output is missing, as it is after an interruption.
            # Each job therefore carries a digest of all upstream jobs, so that no downstream result stays stale.
            "upstream_digest": compute_digest([self._get_producer_digest(path) for path in input_paths]),
        }
        if self.paths.recheck_marker_path.is_file():
            input_paths.append(self.paths.recheck_marker_path)
        return JobSpec([path.as_posix() for path in input_paths], to_canonical_json(params))

    def _get_weight_inputs(self, run: RunSpec | BaseModelSpec) -> tuple[str | None, list[Path]]:
        """Return the slug of the base model, and the files that identify the weights of `run`."""
        slug, inputs = self.plan.get_model_inputs(run)
        return slug, inputs + ([self.paths.get_run_record_path(run.name)] if isinstance(run, RunSpec) else [])

    def _get_parent_inputs(self, run: RunSpec) -> list[Path]:
        return [self.paths.get_run_record_path(run.parent.name)] if run.parent else []

    def _get_figure_path(self, name: str) -> Path:
        return self.paths.get_figure_paths(name)[0]

    def _get_producer_digest(self, path: Path) -> str:
        """Return a digest of the params of the job that writes `path`."""
        if path not in self._producer_digests:
            self._producer_digests[path] = compute_digest(self.build_job(path).params_json)
        return self._producer_digests[path]

    @cached_property
    def _producers(self) -> dict[Path, Callable[[], JobSpec]]:
        """Maps each file that is an input of some job to the builder of the job that writes it."""
        plan, paths = self.plan, self.paths
        drift_runs, drift_base_models = [], []
        for name, experiment in plan.experiments.items():
            if isinstance(experiment, DriftExperiment):
                drift_runs += [(name, evaluation.run.name) for evaluation in experiment.get_evaluations()]
                base_models = map(self.config.get_base_model, experiment.resolve_recipes())
                drift_base_models += [(name, base_model.name) for base_model in base_models]
        # For each rule: its output path and its job as functions of its wildcards, and the wildcards' values.
        rules: list[tuple[Callable[..., Path], Callable[..., JobSpec], Iterable[tuple[str, ...]]]] = [
            (paths.get_model_info_path, self.build_fetch_job, zip(plan.models)),
            (paths.get_corpus_path, self.build_ingest_job, zip(self.config.corpora)),
            (paths.get_split_path, self.build_split_job, zip(self.config.corpora)),
            (paths.get_extra_text_path, self.build_extra_text_job, zip(self.config.languages)),
            (lambda: paths.replay_selection_path, self.build_select_replay_job, [()]),
            (paths.get_pseudo_label_directory, self.build_pseudo_label_job, zip(plan.training_runs)),
            (paths.get_run_record_path, self.build_train_job, zip(plan.runs)),
            (paths.get_decoded_path, self.build_decode_job, plan.evaluations),
            (paths.get_score_path, self.build_score_job, plan.evaluations),
            (paths.get_states_index_path, self.build_states_job, [*drift_runs, *drift_base_models]),
            (paths.get_drift_path, self.build_drift_job, drift_runs),
            (paths.get_table_data_path, self.build_table_job, zip(plan.tables)),
            (self._get_figure_path, self.build_figure_job, zip(plan.figures)),
        ]
        return {
            get_output_path(*wildcards): partial(build_job, *wildcards)
            for get_output_path, build_job, wildcard_values in rules
            for wildcards in wildcard_values
        }
