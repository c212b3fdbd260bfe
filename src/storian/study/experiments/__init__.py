"""Experiment types. To add one, write its module and list its class in EXPERIMENT_TYPES."""

from storian.config.study_config import StudyConfig
from storian.config.validation import validate_config
from storian.errors import StorianError, suggest_match
from storian.study.experiments.drift import DriftExperiment
from storian.study.experiments.experiment import Experiment
from storian.study.experiments.forgetting import ComponentsExperiment, ForgettingExperiment
from storian.study.experiments.recognizers import RecognizersExperiment
from storian.study.experiments.replication import ReplicationExperiment
from storian.study.experiments.sequence import SequenceExperiment
from storian.study.experiments.transfer import TransferExperiment

EXPERIMENT_TYPES: dict[str, type[Experiment]] = {
    "transfer": TransferExperiment,
    "forgetting": ForgettingExperiment,
    "components": ComponentsExperiment,
    "drift": DriftExperiment,
    "sequence": SequenceExperiment,
    "recognizers": RecognizersExperiment,
    "replication": ReplicationExperiment,
}


def parse_experiment(config: StudyConfig, name: str) -> Experiment:
    settings = config.experiments[name]
    experiment_type = str(settings.get("kind") or name)
    if experiment_type not in EXPERIMENT_TYPES:
        raise StorianError(
            f"experiments.{name}: '{experiment_type}' is not a kind of experiment. "
            f"{suggest_match(experiment_type, EXPERIMENT_TYPES)} An experiment with a custom name needs `kind:`."
        )
    experiment = validate_config(
        EXPERIMENT_TYPES[experiment_type], settings | {"kind": experiment_type}, f"experiments.{name}"
    )
    experiment.bind_config(config, name)
    return experiment
