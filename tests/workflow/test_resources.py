from types import SimpleNamespace

from storian.study.plan import Plan
from storian.utils.atomic_files import write_json
from storian.workflow import resources
from storian.workflow.resources import ResourceEstimator


def create_plan(**transfer):
    return Plan.load([], {"name": "s", "languages": {"a": "."}, "experiments": {"transfer": transfer}})


def test_memory_and_time_depend_on_the_model_the_hours_and_the_attempt():
    plan = create_plan(methods="full", hours=[1, 10])
    rule_resources = ResourceEstimator(plan, lambda: None).get_rule_resources("train")

    def get_request(hours=1, gigabytes=1, attempt=1):
        write_json(plan.paths.get_model_info_path(*plan.models), {"bytes": gigabytes * 1e9})
        wildcards = SimpleNamespace(run=f"full.a.{hours}h.seed0")
        return SimpleNamespace(**{name: rule_resources[name](wildcards, attempt) for name in ("mem_mb", "runtime")})

    baseline = get_request()
    assert get_request(hours=10).mem_mb == baseline.mem_mb
    assert get_request(hours=10).runtime > 2 * baseline.runtime
    for request in (get_request(gigabytes=6), get_request(attempt=2)):
        assert request.mem_mb > baseline.mem_mb and request.runtime > baseline.runtime
    assert get_request(hours=10, gigabytes=6, attempt=4).runtime == 24 * 60


def test_rule_sets_only_the_cluster_resources_that_the_config_has():
    settings = {"name": "s", "languages": {"a": "."}, "experiments": {}, "cluster": {"gpu_partition": "gpu"}}
    estimator = ResourceEstimator(Plan.load([], settings), lambda: None)
    assert set(estimator.get_rule_resources("ingest")) == {"mem_mb", "runtime"}
    assert set(estimator.get_rule_resources("train")) == {"mem_mb", "runtime", "gpu", "slurm_partition"}


def test_local_cores_are_divided_among_gpu_slots(monkeypatch):
    plan = create_plan()
    monkeypatch.setattr(resources, "list_gpus", lambda: ["0", "1"])
    assert ResourceEstimator(plan, lambda: 16).get_training_threads(None) == 8
    monkeypatch.setenv("STORIAN_JOBS_PER_GPU", "4")
    assert ResourceEstimator(plan, lambda: 16).get_training_threads(None) == 2
