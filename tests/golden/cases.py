"""One or more small computations for each component of `ALGORITHM_VERSIONS`.

Each `compute` function takes the `StudyRunner` of the release study's inputs, and returns JSON-serializable results.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from storian.audio.constants import SAMPLE_RATE
from storian.audio.segmentation import SegmentDurations
from storian.audio.segmenter import segment_recording
from storian.audio.table import AudioTable
from storian.config.sections import TextNormalizationConfig, TrainingConfig
from storian.corpus.pseudo_label_manifest import PseudoLabelManifest
from storian.decoding.batching import InMemoryClip, decode_clips
from storian.decoding.joint_beam_search import JointSearchWeights
from storian.decoding.joint_decoder import JointDecoder
from storian.inference.pseudo_labels import label_replay_audio
from storian.metrics.error_rates import compute_error_rate, count_errors
from storian.models.alphabet import Alphabet
from storian.models.factory import load_recognizer
from storian.models.recognizer import Example
from storian.models.whisper.ctc_head import CtcHead
from storian.text.interpolation import train_interpolated_model
from storian.text.ngram_model import NgramModel
from storian.text.ngram_training import ARPA_FILE, train_ngram_model
from storian.text.normalization import normalize_text
from storian.text.word_model import WordModel
from storian.training.augmentation import apply_spec_augment, perturb_speed
from storian.training.data_loader import TrainingDataLoader
from tests.support.audio_files import decode_file, load_speech, write_audio
from tests.support.samples import generate_noise, make_utterance
from tests.support.training import FakeAudioTable

# Every training run depends on these, apart from its family and its methods.
TRAINING_COMPONENTS = ("trainer", "augmentation", "audio_decoding")

# Settings that the release study does not exercise.
ADDITIONAL_METHODS = {
    "early-stopping": {
        "base": "full",
        "training": {
            "epochs": 8,
            "patience": 2,
            "warmup": 8,
            "learning_rate": 5e-3,
            "weight_decay": 0.5,
            "max_gradient_norm": 0.5,
            "time_shift": 0,
            "noise": 0,
            "extend_vocabulary": "a",
        },
    },
    # With the default weights a penalty dominates the gradient, and Adam then cancels any change to its scale.
    "weak-o-lora": {"base": "o-lora", "rank": 2, "orthogonality": 0.001, "training": {"learning_rate": 5e-3}},
    "weak-ewc": {"base": "ewc", "stiffness": 100},
}
ADDITIONAL_TRANSFER_METHODS = ["early-stopping", "lora+weak-ewc", "lora+distill", "average"]
ADDITIONAL_SEQUENCE_METHODS = ["weak-o-lora", "lora+joint", "lora+replay", "recommended+replay+distill"]

TEXTS = [
    "Zela m̃oti-varu, “kodi” p̃ale! (3)",
    "ʻŌlelo Hawai‘i: it's Dr. Smith's twenty-one colours?",
    "Cafe\u0301 ŋa˥˩  STRAẞE",
    "我們 說話。漢字",
    "カタカナと漢字",
]
NGRAM_LINES = ["ɯta ka", "ka ta 漢", "taka ɯ", "ka ka", "ta ka ta", "kaka taɯ"]


@dataclass(frozen=True)
class GoldenCase:
    component: str  # the component under test
    compute: Callable
    other_components: tuple[str, ...] = ()  # that the results also depend on, apart from `DEPENDENCIES`
    trains: bool = False


def summarize_array(values, block_count=6):
    """Return the shape, and the RMS of consecutive blocks. Unlike the values, these are insensitive to rounding."""
    values = np.asarray(values, np.float64)
    blocks = np.array_split(values.ravel(), block_count)
    return {"shape": list(values.shape), "rms": [float(np.sqrt(np.mean(block**2))) for block in blocks]}


def load_whisper(study, window="padded"):
    return load_recognizer(study.directory / "models/whisper", window=window, precision="fp32")


def load_chord_waveform(study):
    samples, _ = decode_file(study.directory / "data/a/a0.wav")
    return samples / np.float32(32768)


def compute_audio_decoding(study):
    speech = load_speech(4)
    paths = [
        study.directory / "data/replay/en-01.opus",
        write_audio("stereo.wav", [speech, speech / 2], sample_rate=44100),
        write_audio("inverted-channel.wav", [speech, -speech]),
        write_audio("one-channel.wav", [speech, *[0 * speech] * 5]),
        write_audio("quiet.wav", speech / 300, codec="pcm_s24le", sample_rate=48000),
    ]
    return {path.name: summarize_array(decode_file(path)[0]) for path in paths}


def compute_segmentation(study):
    path, spans = write_audio("speech.wav", load_speech(25)), {}
    for durations in (SegmentDurations(0.5, 1.0), SegmentDurations(4.0, 8.0)):
        with Path("buffer").open("w+b") as buffer_file:
            clips = segment_recording(path, buffer_file, durations).clips
        spans[f"median {durations.median_seconds} s"] = [f"{clip.start_sample}-{clip.end_sample}" for clip in clips]
    return spans


def compute_text_normalization(study):
    configs = {name: {"normaliser": name} for name in ("plain", "english", "chinese", "hiragana")}
    configs["case and letters"] = {"case": "keep", "letters": ":?"}
    return {
        name: [normalize_text(text, TextNormalizationConfig(**config)) for text in TEXTS]
        for name, config in configs.items()
    }


def compute_error_rates(study):
    pairs = [("m̃oti varu", "moti va ru"), ("kodi p̃ale nus", ""), ("ta", "ta ta ta"), ("我们说话", "我说化")]
    error_counts = [count_errors(reference, hypothesis) for reference, hypothesis in pairs]
    rates = {metric: compute_error_rate(error_counts, metric) for metric in ("cer", "wer")}
    return rates | {"counts": [str(tuple(counts)) for counts in error_counts]}


def compute_augmentation(study):
    speech = np.concatenate([generate_noise(0.5), generate_noise(0.2, seed=1, level=0.004)])
    utterances, results = [make_utterance(f"u{index}") for index in range(4)], {}
    for name, gap_seconds in (("pauses", 1.5), ("quietest windows", 0)):
        audio_table = FakeAudioTable(speech, generate_noise(gap_seconds, seed=2, level=0.003))
        data_loader = TrainingDataLoader(utterances, audio_table, "mi", TrainingConfig(noise=0.7), seed=0)
        examples = [data_loader.load_example(utterances[0], np.random.default_rng(seed)) for seed in range(4)]
        results[name] = [summarize_array(example.samples) for example in examples]
    rng, features = np.random.default_rng(0), torch.arange(400 * 80.0).reshape(400, 80)
    apply_spec_augment(features, 1.0, rng)
    return results | {"speed": summarize_array(perturb_speed(speech, 0.1, rng)), "masking": summarize_array(features)}


def compute_pseudo_labels(study):
    recordings = {write_audio("speech.wav", load_speech(25)): "digest"}
    (directory := Path("labels")).mkdir()
    label_replay_audio(study.directory / "models/whisper", recordings, directory)
    manifest, audio_table = PseudoLabelManifest.load(directory), AudioTable(directory)
    labels = [[utterance.text, len(audio_table.read_waveform(utterance.id))] for utterance in manifest.utterances]
    return manifest.summarize() | {"labels": labels}


def compute_batched_decoding(study):
    # The noise makes the minimum energy unique.
    waveform = np.resize(load_chord_waveform(study), 64 * SAMPLE_RATE) + generate_noise(64, level=0.002)
    clips = [InMemoryClip(waveform[:6400]), InMemoryClip(waveform), InMemoryClip(waveform[12800:19200])]
    return [
        hypothesis.to_json() | {"pieces": [f"{piece.start}-{piece.end}" for piece in hypothesis.pieces]}
        for hypothesis in decode_clips(load_whisper(study, "short"), clips, "en")
    ]


def compute_hidden_states(study):
    example = Example(load_chord_waveform(study)[:8000], "ta ki", "en")
    torch.manual_seed(0)
    encoder = load_recognizer(study.directory / "models/hubert", family="encoder", precision="fp32", alphabet="taki")
    return {
        family: {stack: summarize_array(states) for stack, states in recognizer.compute_hidden_states(example).items()}
        for family, recognizer in (("whisper", load_whisper(study)), ("encoder", encoder))
    }


def create_ngram_model(lines):
    train_ngram_model(lines, 4, Path())
    return NgramModel(Path(ARPA_FILE))


def compute_ngram_training(study):
    results = {}
    # Where no n-gram is repeated, the discounts reach their cap.
    for name, lines in (("repeated n-grams", NGRAM_LINES), ("unique n-grams", ["ɯta k"])):
        model = create_ngram_model(lines)
        results[name] = {text: model.score_continuation("", text) for text in ("ka ta", "ɯɯɯ k", "taka ka ta 漢", "x")}
    return results


@torch.no_grad()
def compute_joint_n_best(study):
    """An untrained CTC head keeps many hypotheses close, so the list depends on the beam size and the pruning."""
    recognizer, clips = load_whisper(study, "short"), [load_chord_waveform(study)[:6400]]
    torch.manual_seed(0)
    ctc_head = CtcHead(recognizer.network.config.d_model, Alphabet("".join(NGRAM_LINES) + "iu"))
    joint_decoder = JointDecoder(recognizer, ctc_head, create_ngram_model(NGRAM_LINES), JointSearchWeights())
    (hypotheses,) = joint_decoder.search_hypotheses(recognizer.encode_audio(clips), clips, "en")
    return {hypothesis.text: hypothesis.compute_score(joint_decoder.weights) for hypothesis in hypotheses}


def compute_extra_text(study):
    training, validation = ["ka ta", "taka ɯ", "ka ka"], ["kiki mu ta", "mu kiki ka"]
    sources = [["kiki mu", "mu kiki ta", "ta mu"], ["kiki", "mumu", "ɯki"], ["xyz xy", "zyx yx"]]
    results = train_interpolated_model(training, sources, [validation], 4, Path(), with_words=True)
    model = WordModel.load(Path())
    logprobs = {text: model.score_continuation("", text) for text in ("kiki mu", "ka ta", "mumu ki", "x")}
    return logprobs | {"weights": [result.weight for result in results]}


@torch.no_grad()
def compute_whisper_outputs(study):
    waveform = load_chord_waveform(study)
    examples = [Example(waveform[:6400], "ta ki", "en"), Example(waveform[12800:24000], "ɯku", "mi")]
    results = {}
    for window in ("padded", "short"):
        recognizer = load_whisper(study, window)
        hypotheses = recognizer.transcribe([example.samples for example in examples], None)
        results[window] = [recognizer.loss(examples).item(), *(hypothesis.to_json() for hypothesis in hypotheses)]
    return results


def compute_run(run_name, study, language):
    """Return the run's training results and its test hypotheses, with one list for each metric or field."""
    hypotheses = study.decode_test_split(run_name, language).values()
    results = study.train_run(run_name)
    results["curves"] = {name: [point[name] for point in results["curves"]] for name in results["curves"][0]}
    results["test"] = {name: [hypothesis[name] for hypothesis in hypotheses] for name in ("text", "confidence")}
    arpa_path = (study.directory / study.paths.get_run_record_path(run_name)).with_name(ARPA_FILE)
    if arpa_path.is_file():
        results["arpa_line_count"] = len(arpa_path.read_bytes().splitlines())
    return results


def compute_router(study):
    run_name = "lora+routed.a.all.then.b.all.seed0"
    routes = {
        language: [hypothesis["route"] for hypothesis in study.decode_test_split(run_name, language).values()]
        for language in ("a", "b")
    }
    run_directory = study.directory / study.paths.get_run_record_path(run_name).parent
    profile = load_file(run_directory / "languages/2/voice.safetensors")
    return routes | {name: summarize_array(tensor, block_count=1) for name, tensor in profile.items()}


def define_run_case(component, run_name, *other_components, language="a"):
    compute = partial(compute_run, run_name, language=language)
    return GoldenCase(component, compute, (*TRAINING_COMPONENTS, *other_components), trains=True)


WHISPER_LORA = ("family.whisper", "method.lora")
WHISPER_FULL = ("family.whisper", "method.full")
CASES = {
    "audio_decoding": GoldenCase("audio_decoding", compute_audio_decoding),
    "segmentation": GoldenCase("segmentation", compute_segmentation, ("audio_decoding",)),
    "text_normalization": GoldenCase("text_normalization", compute_text_normalization),
    "error_rates": GoldenCase("error_rates", compute_error_rates),
    "augmentation": GoldenCase("augmentation", compute_augmentation),
    "pseudo_labels": GoldenCase("pseudo_labels", compute_pseudo_labels),
    "decoding": GoldenCase("decoding", compute_batched_decoding, ("family.whisper", "audio_decoding")),
    "hidden_states": GoldenCase(
        "hidden_states", compute_hidden_states, ("family.whisper", "family.encoder", "audio_decoding")
    ),
    "ngram_training": GoldenCase("ngram_training", compute_ngram_training),
    "extra_text": GoldenCase("extra_text", compute_extra_text),
    "router": GoldenCase("router", compute_router, ("audio_decoding",), trains=True),
    "whisper": GoldenCase("family.whisper", compute_whisper_outputs, ("audio_decoding",)),
    "early_stopping": define_run_case("trainer", "early-stopping.a.all.seed0", *WHISPER_FULL),
    "joint_training": define_run_case("trainer", "lora+joint.a.all.then.b.all.seed0", *WHISPER_LORA, language="b"),
    "joint_search": define_run_case("search.joint", "recommended.a.all.seed0", "family.whisper", "method.recommended"),
    "joint_n_best": GoldenCase("search.joint", compute_joint_n_best, ("family.whisper", "audio_decoding")),
    "ctc_beam": define_run_case("search.ctc_beam", "hubert+lm.a.all.seed0", "family.encoder", "method.top-layers"),
    "encoder": define_run_case("family.encoder", "hubert.a.all.seed0", "method.top-layers"),
    "scratch": define_run_case("family.scratch", "hubert-scratch.a.all.seed0", "method.full"),
    "lstm": define_run_case("family.lstm", "lstm.a.all.seed0", "method.full"),
    "full": define_run_case("method.full", "full.a.all.seed0", "family.whisper"),
    "recommended": define_run_case("method.recommended", "masked.a.all.seed0", "family.whisper"),
    "recommended_sequence": define_run_case(
        "method.recommended",
        "recommended+replay+distill.a.all.then.b.all.seed0",
        *("family.whisper", "method.replay", "method.distill", "pseudo_labels"),
        language="b",
    ),
    "lora": define_run_case("method.lora", "lora.a.all.seed0", "family.whisper"),
    "dora": define_run_case("method.dora", "dora.a.all.seed0", "family.whisper"),
    "o-lora": define_run_case("method.o-lora", "weak-o-lora.a.all.then.b.all.seed0", "family.whisper", language="b"),
    "top_layers": define_run_case("method.top-layers", "hubert.a.all.seed0", "family.encoder"),
    "replay": define_run_case(
        "method.replay", "lora+replay.a.all.then.b.all.seed0", *WHISPER_LORA, "pseudo_labels", language="b"
    ),
    "ewc": define_run_case("method.ewc", "lora+weak-ewc.a.all.seed0", *WHISPER_LORA, "pseudo_labels"),
    "distill": define_run_case("method.distill", "lora+distill.a.all.seed0", *WHISPER_LORA),
    "average": define_run_case("method.average", "average.a.all.seed0", *WHISPER_FULL),
}
