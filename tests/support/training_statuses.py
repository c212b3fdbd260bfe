"""What `storian run -n` reports for the study in the working directory, computed in this process."""

from storian.study.plan import Plan
from storian.workflow.startup import create_status_resolver


def resolve_statuses(config_path="study.yaml"):
    """Return the TrainingStatus of each run that has its own weights, by name."""
    plan = Plan.load([config_path])
    resolver = create_status_resolver(plan)
    return {name: resolver.get_status(run) for name, run in plan.training_runs.items()}


def resolve_due_reasons(config_path="study.yaml"):
    return {name: status.reason for name, status in resolve_statuses(config_path).items() if status.reason}
