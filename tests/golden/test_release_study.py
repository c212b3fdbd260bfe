"""The current code reproduces the splits, loss curves and hypotheses of a study made by release 0.3.0."""

import pytest

from storian.config.algorithm_versions import get_versions, select_raised_versions
from tests.golden.cases import TRAINING_COMPONENTS
from tests.golden.comparison import format_differences, skip_if_dropout_differs
from tests.support.studies import read_csv_rows
from tests.support.study_runner import read_hypotheses, read_json_file, read_training_results

LORA_COMPONENTS = ("family.whisper", "method.lora")
RUN_COMPONENTS = {
    "full.a.all.seed0": ("family.whisper", "method.full"),
    "lora.a.all.seed0": LORA_COMPONENTS,
    "dora.a.all.seed0": ("family.whisper", "method.dora"),
    "recommended.a.all.seed0": ("family.whisper", "method.recommended"),
    "masked.a.all.seed0": ("family.whisper", "method.recommended"),
    "plugin.a.all.seed0": LORA_COMPONENTS,
    "lora+replay.a.all.seed0": (*LORA_COMPONENTS, "method.replay", "pseudo_labels"),
    "lora+ewc+distill+average.a.all.seed0": (
        *LORA_COMPONENTS,
        "method.ewc",
        "method.distill",
        "method.average",
        "pseudo_labels",
    ),
    "o-lora.a.all.then.b.all.seed0": ("family.whisper", "method.o-lora"),
    "lora+routed.a.all.seed0": (*LORA_COMPONENTS, "router"),
    "lora+routed.a.all.then.b.all.seed0": (*LORA_COMPONENTS, "router"),
    "hubert.a.all.seed0": ("family.encoder", "method.top-layers"),
    "hubert+lm.a.all.seed0": ("family.encoder", "method.top-layers", "search.ctc_beam"),
    "hubert-scratch.a.all.seed0": ("family.scratch", "method.full"),
    "lstm.a.all.seed0": ("family.lstm", "method.full"),
}
QUANTIZED_RUN = "lstm.a.all.seed0"  # the release decoded it after its weights were quantized


def skip_if_version_raised(*components):
    if raised_versions := select_raised_versions(get_versions(*components)):
        pytest.skip(f"these components have changed since release 0.3.0: {raised_versions}")


def assert_same_hypotheses(study, release_directory, run_name):
    expected_paths = sorted((release_directory / study.paths.get_decoded_path(run_name, "a")).parent.glob("*.json"))
    assert expected_paths
    for path in expected_paths:
        expected = read_hypotheses(path)
        assert len({hypothesis["text"] for hypothesis in expected.values()}) > 4
        assert not (differences := format_differences(study.decode_test_split(run_name, path.stem), expected)), (
            f"{run_name} on {path.stem}:\n{differences}"
        )


@pytest.mark.parametrize("language", ["a", "b"])
def test_split_matches_release(retrained_study, release_directory, language):
    retrained_study.build_output(retrained_study.paths.get_split_path(language))
    csv_path = retrained_study.paths.get_split_csv_path(language)
    assert read_csv_rows(retrained_study.directory / csv_path) == read_csv_rows(release_directory / csv_path)


@pytest.mark.parametrize("run_name", ["base", *RUN_COMPONENTS])
def test_release_weights_decode_to_release_hypotheses(redecoded_study, release_directory, run_name):
    components = RUN_COMPONENTS.get(run_name, ["family.whisper"])
    decoding_components = (name for name in components if name.startswith(("family.", "search.", "router")))
    skip_if_version_raised("audio_decoding", "decoding", "search.joint", *decoding_components)
    assert_same_hypotheses(redecoded_study, release_directory, run_name)


@pytest.mark.slow
@pytest.mark.parametrize("run_name", RUN_COMPONENTS)
def test_retraining_reproduces_release_curves_and_hypotheses(retrained_study, release_directory, run_name):
    skip_if_version_raised(*TRAINING_COMPONENTS, *RUN_COMPONENTS[run_name])
    skip_if_dropout_differs(RUN_COMPONENTS[run_name])
    expected = read_training_results(release_directory / retrained_study.paths.get_run_record_path(run_name))
    assert not (differences := format_differences(retrained_study.train_run(run_name), expected)), differences
    if run_name != QUANTIZED_RUN:
        assert_same_hypotheses(retrained_study, release_directory, run_name)


def test_release_weights_give_release_drift(redecoded_study, release_directory):
    skip_if_version_raised("audio_decoding", "family.whisper", "hidden_states")
    path = redecoded_study.paths.get_drift_path("drift", "lora.a.all.seed0")
    actual, expected = read_json_file(redecoded_study.build_output(path)), read_json_file(release_directory / path)
    assert [row["id"] for row in actual] == [row["id"] for row in expected]
    for actual_row, expected_row in zip(actual, expected, strict=True):
        for stack, distances in expected_row["stacks"].items():
            # Hidden states are cached in fp16.
            assert actual_row["stacks"][stack] == pytest.approx(distances, rel=0.01)
