from pathlib import Path

import pytest

from storian.errors import StorianError
from storian.scaffold.config_writer import write_config
from storian.scaffold.machine_profile import MachineProfile
from storian.study.plan import Plan
from storian.workflow.preflight import check_study, load_split_corpus
from tests.support.samples import write_crate, write_synthetic_corpus


def initialize_study(*arguments):
    write_config(list(map(str, arguments)), {}, Path("study.yaml"))
    plan = Plan.load(["study.yaml"])
    check_study(plan, lambda name: load_split_corpus(plan, name), [])
    return plan


def test_paths_make_one_language_with_one_method_and_seed():
    plan = initialize_study(
        write_synthetic_corpus(Path('it\'s "No": #1'), item_count=4),
        write_synthetic_corpus(Path("a=b"), "eops", item_count=6),
    )
    ((name, language),) = plan.config.languages.items()
    assert (name, len(language.path), plan.config.get_split_config(name).hold_out) == ("it-s-no-1", 2, "recordings")
    assert list(plan.runs) == [f"recommended.{name}.all.seed0"]
    assert "It takes up to about" in Path("study.yaml").read_text("utf-8")


def test_names_make_languages_and_few_recordings_are_not_held_out():
    plan = initialize_study(
        f"no={write_synthetic_corpus(Path('a'))}", f"2019={write_synthetic_corpus(Path('b'), 'eops')}"
    )
    assert {name: plan.config.get_split_config(name).hold_out for name in plan.config.languages} == {
        "no": "utterances",
        "2019": "utterances",
    }


def test_metadata_makes_languages_and_no_item_is_in_two():
    for item, (letters, codes) in enumerate(
        [("aiu", ["erk"]), ("kmt", ["erk"]), ("eop", ["bis"]), ("xyz", ["bis", "erk"])]
    ):
        write_crate(
            write_synthetic_corpus(Path("NT1", str(item)), letters), inLanguage=[{"code": code} for code in codes]
        )
    languages = initialize_study("NT1").config.languages
    assert {name: (language.item_language, language.without_items) for name, language in languages.items()} == {
        "erk": (["erk"], []),
        "bis": (["bis"], ["NT1-3"]),
    }


def test_an_existing_file_is_never_replaced():
    Path("study.yaml").write_text("mine")
    with pytest.raises(StorianError, match="already exists"):
        initialize_study(write_synthetic_corpus(Path("a")))
    assert Path("study.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("gigaflops", "memory_gb", "hours", "size"),
    [
        (200, 16, 0.5, "small"),
        (200, 8, 0.5, "base"),
        (200, 16, 3, "base"),
        (200, 16, 10, "tiny"),
        (1e5, 24, 10, "small"),
    ],
)
def test_model_size_fits_memory_and_training_time_limit(gigaflops, memory_gb, hours, size):
    assert MachineProfile("", gigaflops, memory_gb).select_model_size(hours, 16) == size
