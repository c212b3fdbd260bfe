"""Write the commented YAML config of `storian init`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from storian.config.sections import TrainingConfig
from storian.config.study_config import RESERVED_STUDY_NAMES, StudyConfig
from storian.config.validation import validate_config
from storian.corpus.utterance import get_total_hours
from storian.errors import StorianError
from storian.scaffold.languages import LanguagePlan, plan_languages
from storian.scaffold.machine_profile import MachineProfile

YAML_KEYWORDS = ("null", "no", "yes", "on", "off", "true", "false", "y", "n")
HOLD_OUT_COMMENTS = {
    "recordings": "whole recordings are kept for testing, since the model will be used on new ones",
    "speakers": "whole speakers are kept for testing, since the model will hear new ones",
    "given": "the corpus's own training, validation and test lists",
    "utterances": "too few recordings to keep whole ones for testing, so expect more errors on new ones",
}


def require_new_path(path: Path) -> None:
    if path.exists():
        raise StorianError(f"'{path}' already exists, and is never overwritten. Choose another path with --out.")


def write_config(arguments: list[str], source_keys: dict[str, Any], output_path: Path) -> str:
    """Write the config to `output_path`, and return the message for the user."""
    require_new_path(output_path)
    languages, machine, epochs = (
        plan_languages(arguments, source_keys),
        MachineProfile.measure(),
        TrainingConfig().epochs,
    )
    validate_config(
        StudyConfig,
        {
            "name": "study",
            "languages": {language.name: language.source_keys for language in languages},
            "experiments": {},
        },
    )
    hours = sum(language.training_hours + sum(language.budgets) for language in languages)
    size = machine.select_model_size(hours, epochs)
    duration = _format_duration(machine.estimate_training_seconds(size, hours, epochs))
    time_estimate = f"up to about {duration} on this machine ({machine.name})"
    name = (
        languages[0].name if len(languages) == 1 and languages[0].name.lower() not in RESERVED_STUDY_NAMES else "study"
    )
    lines = [
        f"# Run it with: storian run {' '.join(str(output_path).split())}",
        f"# It takes {time_estimate}. Paths are relative to the working directory.",
        f"name: {_format_yaml_value(name)}  # results go to results/{name}/",
        "languages:",
        *(line for language in languages for line in _format_language(language)),
        f"model: openai/whisper-{size}  # tiny, base, small or medium: a larger one makes fewer errors, and is slower",
        f"training: {{epochs: {epochs}}}  # the maximum: training stops early once validation stops improving",
        "seeds: [0]  # two or more tell whether a gap between methods is chance",
        "experiments:",
        "  transfer:  # errors against hours of training speech",
        "    methods: [recommended]  # add `full` to see what it gains over plain fine-tuning",
        "    hours:",
        *(f"      {_format_yaml_value(language.name)}: [{_format_budgets(language)}]" for language in languages),
    ]
    output_path.parent.mkdir(parents=True, exist_ok=True)
    output_path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    language_summary = ", ".join(
        f"{language.name} ({get_total_hours(language.corpus.utterances):.2f} h)" for language in languages
    )
    return (
        f"Wrote {output_path} for {language_summary}, with whisper-{size}. It takes {time_estimate}.\n"
        f"Next: storian run {output_path}"
    )


def _format_language(language: LanguagePlan) -> Iterator[str]:
    corpus = language.corpus
    size = f"{len(corpus.utterances)} lines, {get_total_hours(corpus.utterances):.2f} h"
    exclusion_note = f"; {len(corpus.exclusions)} left out, which `storian inspect` names" if corpus.exclusions else ""
    yield f"  {_format_yaml_value(language.name)}:  # {size}{exclusion_note}"
    yield from (f"    {key}: {_format_yaml_value(value)}" for key, value in language.source_keys.items())
    yield f"    split: {{hold_out: {language.hold_out}}}  # {HOLD_OUT_COMMENTS[language.hold_out]}"
    yield '    # replace: {"p$": "p̃"}  # old spellings to normalise'
    yield '    # letters: ":"  # punctuation that is a letter in this language'
    yield "    # without_speakers: [AA]  # anyone who has withdrawn consent"


def _format_budgets(language: LanguagePlan) -> str:
    return ", ".join([*map("{:g}".format, language.budgets), "all"])


def _format_yaml_value(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    is_plain = isinstance(value, str) and value.isalpha() and value.lower() not in YAML_KEYWORDS
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def _format_duration(seconds: float) -> str:
    minutes = max(5, 5 * round(seconds / 300))
    return f"{minutes} minutes" if minutes < 100 else f"{minutes / 60:.0f} hours"
