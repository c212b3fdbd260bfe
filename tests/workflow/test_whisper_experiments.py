"""One small study with every Whisper experiment, checked against independent computations."""

import copy
from html.parser import HTMLParser

import numpy as np
import pytest

from storian.audio.table import AudioTable
from tests.support.samples import write_synthetic_corpus
from tests.support.studies import Study

pytestmark = pytest.mark.slow

MARKUP_SPEAKER = "<script>&"
PROMPT = "<|startoftranscript|><|mi|><|transcribe|><|notimestamps|>"
PROMPT_TOKEN_COUNT = 4
SPEECH_FRAME_COUNT = 50  # each utterance lasts one second


class ReportParser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def study(tmp_path_factory, random_whisper):
    study = Study(tmp_path_factory.mktemp("whisper-experiments"), random_whisper)
    write_synthetic_corpus(study.directory / "english", "thenow", item_count=1, annotation_count=3)
    transcript_path = next((study.directory / "field notes" / "b").glob("*0.eaf"))
    tier_attributes = 'TIER_ID="default" PARTICIPANT="&lt;script&gt;&amp;"'
    transcript_path.write_text(
        transcript_path.read_text("utf-8").replace('TIER_ID="default"', tier_attributes), "utf-8"
    )
    study.settings |= {
        "languages": {"nafsan": "field notes/it's a", "lelepa": "field notes/b"},
        "references": {"english": {"path": "english", "code": "en"}},
        "methods": {name: {"rank": 2} for name in ("lora", "o-lora", "lora-decoder")},
        "experiments": {
            "forgetting": {"language": "lelepa", "methods": ["lora"]},
            "components": {"language": "lelepa", "methods": ["lora", "lora-decoder"]},
            "drift": {"methods": ["lora"]},
            "sequence": {"order": ["nafsan", "lelepa"], "methods": ["lora", "o-lora"]},
            "replication": None,
        },
    }
    study.first_result = study.run()
    return study


def get_cer(study, run_name, corpus_name):
    (row,) = [row for row in study.read_scores() if (row["run"], row["tested_on"]) == (run_name, corpus_name)]
    return float(row["cer"])


def test_experiments_share_runs_and_the_base_models_states(study):
    assert study.first_result.trained_runs == [
        "lora-decoder.lelepa.all.seed0",
        "lora.lelepa.all.seed0",
        "lora.nafsan.all.seed0",
        "lora.nafsan.all.then.lelepa.all.seed0",
        "o-lora.nafsan.all.then.lelepa.all.seed0",
    ]
    expected_states = ["drift/base", "drift/lora.lelepa.all.seed0", "drift/lora.nafsan.all.seed0"]
    assert study.first_result.get_jobs("cache_states") == expected_states
    assert {row["after"] for row in study.read_scores() if "then" in row["run"]} == {"nafsan"}


def test_forgetting_scores_each_reference_before_and_after_with_its_language_token(study):
    rows = [row for row in study.read_table("forgetting") if row["tested_on"] == "english"]
    adapter_weight_count = 2 * 4 * 64 + 2 * (8 * 64 + 2 * 96)  # rank 2 on 16 × 16 and 16 × 32 layers
    assert [(row["method"], row["tag"], row["window"], row["updated_weights"]) for row in rows] == [
        ("base", "en", "padded", "0"),
        ("lora", "en", "padded", str(adapter_weight_count)),
    ]
    assert float(rows[1]["cer"]) == pytest.approx(get_cer(study, "lora.lelepa.all.seed0", "english"))


def test_sequence_summaries_agree_with_the_scores(study):
    first_run, last_run = "lora.nafsan.all.seed0", "o-lora.nafsan.all.then.lelepa.all.seed0"
    final_cers = {name: get_cer(study, last_run, name) for name in ("nafsan", "lelepa", "english")}
    expected = final_cers | {
        "average error": (final_cers["nafsan"] + final_cers["lelepa"]) / 2,
        "backward transfer": get_cer(study, first_run, "nafsan") - final_cers["nafsan"],
        "forward transfer": get_cer(study, "base", "lelepa") - get_cer(study, first_run, "lelepa"),
    }
    rows = [row for row in study.read_table("sequence") if (row["method"], row["stage"]) == ("o-lora", "2")]
    assert {row["tested_on"]: float(row["cer"]) for row in rows} == pytest.approx(expected, abs=1e-4)


def test_no_difference_is_significant_with_one_seed(study):
    assert {row["significant"] for row in study.read_table("comparisons")} == {"False"}
    assert not any("†" in path.read_text("utf-8") for path in (study.results_directory / "tables").glob("*.md"))


def test_drift_equals_a_direct_computation_with_stock_transformers(study, random_whisper):
    import torch
    from peft import PeftModel
    from transformers import PreTrainedTokenizerFast, WhisperFeatureExtractor, WhisperForConditionalGeneration

    base_model = WhisperForConditionalGeneration.from_pretrained(random_whisper)
    run_directory = study.results_directory / "runs" / "lora.lelepa.all.seed0"
    adapted_model = PeftModel.from_pretrained(copy.deepcopy(base_model), run_directory).get_base_model()
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(random_whisper / "tokenizer.json"))

    @torch.no_grad()
    def compute_layer_outputs(model, waveform, text):
        outputs = []
        layers = [*model.model.encoder.layers, *model.model.decoder.layers]
        hooks = [layer.register_forward_hook(lambda _, __, output: outputs.append(output[0])) for layer in layers]
        features = WhisperFeatureExtractor()(waveform, sampling_rate=16000, return_tensors="pt").input_features
        model(features, decoder_input_ids=torch.tensor([tokenizer.encode(f"{PROMPT} {text}")]))
        for hook in hooks:
            hook.remove()
        encoder_outputs = [states[:SPEECH_FRAME_COUNT] for states in outputs[:2]]
        return encoder_outputs + [states[PROMPT_TOKEN_COUNT:] for states in outputs[2:]]

    distances = []
    for language in ("nafsan", "lelepa"):
        audio_table = AudioTable(study.results_directory / "work" / "audio" / language)
        for row in study.read_split(language):
            if row["split"] == "validation":
                waveform = audio_table.read_waveform(row["id"])
                outputs = [compute_layer_outputs(model, waveform, row["text"]) for model in (base_model, adapted_model)]
                distances.append([1 - torch.cosine_similarity(*pair, -1).mean() for pair in zip(*outputs, strict=True)])
    rows = [row for row in study.read_table("drift") if row["language"] == "lelepa"]
    for eval_language, expected_distances in (("(all)", distances), ("nafsan", distances[:2])):
        drifts = [float(row["drift"]) for row in rows if row["heard"] == eval_language]
        assert min(drifts) > 1e-5
        assert drifts == pytest.approx(np.mean(expected_distances, axis=0), rel=0.01)


def test_replication_compares_with_both_published_values_for_lora_on_english(study):
    rows = study.read_table("replication")
    (english_wer,) = [
        row["wer"] for row in study.read_table("forgetting") if (row["method"], row["tested_on"]) == ("lora", "english")
    ]
    values = [(row["published"], row["ours"]) for row in rows if row["cell"] == "lelepa, lora, on english"]
    assert values == [("18.89", english_wer), ("21.24", english_wer)]
    assert len(rows) == 20 + 52 + 12 + 9 + 16
    assert {row["ours"] for row in rows if row["paper_table"] == "2"} == {""}
    o_lora_values = [row["ours"] for row in rows if row["paper_table"] == "5" and row["cell"].startswith("o-lora")]
    assert o_lora_values and all(o_lora_values)


def test_report_is_self_contained_and_escapes_user_text(study):
    report = ReportParser()
    report.feed((study.results_directory / "report.html").read_text("utf-8"))
    assert MARKUP_SPEAKER in report.text and "script" not in report.tags
    assert all(link.startswith(("#", "data:image/png")) for link in report.links)
    assert report.tags.count("img") == len(list((study.results_directory / "figures").glob("*.png"))) == 6
    assert {"mark", "ins"} <= set(report.tags)
    assert study.read_run_record("lora.lelepa.all.seed0")["versions"]["torch"] in report.text


def test_changed_metric_or_deleted_figure_runs_no_model(study):
    with study.modify_temporarily() as modified_study:
        (study.results_directory / "figures" / "drift-encoder.png").unlink()
        result = modified_study.run(references={"english": {"path": "english", "code": "en", "metric": "cer"}})
        assert (
            result.get_jobs("train_run") == result.get_jobs("decode_test_set") == result.get_jobs("cache_states") == []
        )
        assert "drift-encoder" in result.get_jobs("draw_figure")
        assert "english CER" in (study.results_directory / "tables" / "forgetting.md").read_text("utf-8")
