import json

from storian.metrics.error_rates import ErrorCounts
from storian.metrics.evaluation import EvaluationResult, UtteranceResult

SCORE_FILE_CONTENTS = {
    "run": "full.a.all.seed0",
    "method": "full",
    "model": "openai/whisper-tiny",
    "tested_on": "a",
    "is_reference": False,
    "metric": "cer",
    "window": "short",
    "tag": "mi",
    "utterances": [
        {
            "id": "u1",
            "recording": "a.wav",
            "speaker": "ann",
            "reference": "ab c",
            "hypothesis": "ab d",
            "looped": True,
            "errors": [1, 4, 1, 2],
        }
    ],
    "key": "0123",
    "data_id": "a.all",
    "group_id": "full.a.all",
    "language": "a",
    "after": "",
    "budget": "all",
    "hours": 0.5,
    "seed": 0,
    "updated_weights": 100,
    "validation_cer": 20.0,
    "warnings": "",
    "routed_rightly": None,
}


def test_score_file_keeps_its_stored_keys(tmp_path):
    (tmp_path / "input.json").write_text(json.dumps(SCORE_FILE_CONTENTS))
    result = EvaluationResult.load(tmp_path / "input.json")
    assert result.utterances == [UtteranceResult("u1", "a.wav", "ann", "ab c", "ab d", True, ErrorCounts(1, 4, 1, 2))]
    assert (result.compute_error_rate("cer"), result.compute_error_rate("wer"), result.loop_count) == (25, 50, 1)
    result.save(tmp_path / "output.json")
    assert json.loads((tmp_path / "output.json").read_text()) == SCORE_FILE_CONTENTS
