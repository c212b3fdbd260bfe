"""An item is used only if its metadata shows that it is open, however it was downloaded."""

import json
import shutil
from pathlib import Path

import pytest

from storian.config.sections import ReplayAudioConfig, SourceConfig
from storian.corpus.access import require_access
from storian.corpus.loader import read_corpus
from storian.corpus.manifest import ExclusionReason
from storian.corpus.unlabeled_audio import select_unlabeled_audio
from storian.errors import StorianError
from storian.inference.draft_planner import plan_drafts
from tests.support.samples import (
    OPEN_CONDITION,
    list_exclusions,
    list_recordings,
    read_sample_corpus,
    write_crate,
    write_eaf,
    write_item,
    write_wav,
)

CLOSED_CONDITION = "Closed (subject to the access condition details)"


def write_archive_crate(path, identifier, condition=OPEN_CONDITION, parts=(), nodes=(), **root):
    """Write a crate like PARADISEC's. An `identifier` with no hyphen is a collection's."""
    url = f"https://archive.example/repository/{identifier.replace('-', '/')}"
    root = {"@id": url, "additionalType": "item" if "-" in identifier else "collection", **root}
    root |= {"hasPart": [{"@id": f"{url}/{name}"} for name in parts]}
    root |= {"license": {"name": condition}} if condition else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"@graph": [{"@id": "ro-crate-metadata.json", "about": {"@id": url}}, root, *nodes]}))


def write_admin_xml(path, identifier, condition=OPEN_CONDITION, narrative=""):
    conditions = f"<dataAccessConditions>{condition}</dataAccessConditions>"
    admin_info = f"<adminInfo>{conditions}<dataAccessNarrative>{narrative}</dataAccessNarrative></adminInfo>"
    path.write_text(f"<item><identifier>{identifier}</identifier>{admin_info}</item>")


def download_item(directory, identifier, condition=OPEN_CONDITION, metadata_name="{}-ro-crate-metadata.json"):
    write_item(directory, f"{identifier}-A")
    path = directory / metadata_name.format(identifier)
    if "xml" in metadata_name.lower():
        write_admin_xml(path, identifier, condition)
    else:
        write_archive_crate(path, identifier, condition, [f"{identifier}-A.wav", f"{identifier}-A.eaf"])


def list_usable_recordings(*paths, **settings):
    """Return the file names of the recordings that training may use, after checking that every other use agrees."""
    source = SourceConfig(path=list(map(str, paths)), **settings)
    corpus = read_corpus(source)
    names = sorted({Path(utterance.path).name for utterance in corpus.utterances})
    draft_jobs = plan_drafts(source, Path("drafts"), ".eaf", True).jobs
    unlabeled_audio = select_unlabeled_audio(ReplayAudioConfig(path=source.path, **settings), [])
    assert sorted(Path(recording.path).name for recording in corpus.recordings) == names
    assert sorted(job.recording.name for job in draft_jobs) == names
    assert sorted(path.name for path in unlabeled_audio.recordings) == names
    return names


def write_nested_admin_xml(directory, conditions, private="false"):
    (directory / "XX1-002-CAT-PDSC_ADMIN.xml").write_text(
        "<item><collection><private>false</private><dataAccessConditions>Open</dataAccessConditions></collection>"
        f"<private>{private}</private><adminInfo><dataAccessConditions>{conditions}</dataAccessConditions></adminInfo>"
        "</item>"
    )


@pytest.mark.parametrize("is_shared_directory", [False, True])
@pytest.mark.parametrize(
    "metadata_name",
    [
        "{}-ro-crate-metadata.json",
        "{}-ro-crate-metadata (1).json",
        "{}-ro-crate-metadata(2).JSON",
        "{}-ro-crate-metadata.json.1",
        "{}-CAT-PDSC_ADMIN.xml",
        "{}-CAT-PDSC_ADMIN (1).XML",
    ],
)
def test_closed_item_is_excluded_under_every_download_name(tmp_path, metadata_name, is_shared_directory):
    for identifier, condition in (("XX1-001", OPEN_CONDITION), ("XX1-0010", CLOSED_CONDITION), ("XX1-001_b", "")):
        download_item(
            tmp_path / ("all" if is_shared_directory else identifier[4:]), identifier, condition, metadata_name
        )
    assert list_usable_recordings(tmp_path) == ["XX1-001-A.wav"]
    assert sorted(list_exclusions(read_sample_corpus(tmp_path))[ExclusionReason.ITEM_NOT_OPEN]) == [
        "XX1-0010",
        "XX1-001_b",
    ]
    assert list_usable_recordings(tmp_path, permitted="xx1-0010") == ["XX1-001-A.wav", "XX1-0010-A.wav"]


def test_numbered_crates_in_one_directory_are_distinguished_by_content(tmp_path):
    download_item(tmp_path, "XX1-001", OPEN_CONDITION, "ro-crate-metadata.json")
    download_item(tmp_path, "XX1-002", CLOSED_CONDITION, "ro-crate-metadata (1).json")
    assert list_usable_recordings(tmp_path) == ["XX1-001-A.wav"]


def test_listed_file_belongs_to_its_item_without_an_identifier_in_its_name(tmp_path):
    for number, (stem, condition) in enumerate([("pig", OPEN_CONDITION), ("ritual", CLOSED_CONDITION)]):
        write_item(tmp_path, f"{stem} (1)")
        write_archive_crate(tmp_path / f"{number}ro-crate-metadata.json", f"XX1-{number}", condition, [f"{stem}.mp3"])
    assert list_usable_recordings(tmp_path) == ["pig (1).wav"]


def test_restriction_in_any_metadata_of_an_item_applies(tmp_path):
    download_item(tmp_path / "a", "XX1-001")
    download_item(tmp_path / "b", "XX1-002")
    write_archive_crate(tmp_path / "newer" / "XX1-002-ro-crate-metadata (1).json", "XX1-002", CLOSED_CONDITION)
    assert list_usable_recordings(tmp_path) == ["XX1-001-A.wav"]


def test_outer_item_does_not_open_a_file_of_the_same_name_in_a_closed_inner_item(tmp_path):
    write_item(tmp_path)
    write_crate(tmp_path, hasPart=[{"@id": "a.wav"}, {"@id": "a.eaf"}, {"@id": "b.wav"}, {"@id": "b.eaf"}])
    write_item(tmp_path / "inner", "b")
    write_crate(tmp_path / "inner", CLOSED_CONDITION)
    assert list_usable_recordings(tmp_path) == ["a.wav"]


def test_annexed_file_of_an_open_item_is_read(tmp_path):
    write_archive_crate(tmp_path / "ro-crate-metadata.json", "XX1")
    download_item(tmp_path / "001", "XX1-001")
    (tmp_path / ".git").mkdir()
    (tmp_path / "001" / "XX1-001-A.wav").rename(tmp_path / ".git" / "object")
    (tmp_path / "001" / "XX1-001-A.wav").symlink_to("../.git/object")
    assert list_usable_recordings(tmp_path) == ["XX1-001-A.wav"]


def test_damaged_metadata_closes_only_its_own_item(tmp_path):
    for identifier in ("XX1-001", "XX1-002"):
        download_item(tmp_path, identifier)
    (tmp_path / "XX1-002-ro-crate-metadata.json").write_text("<html>Sign in</html>")
    assert list_usable_recordings(tmp_path) == ["XX1-001-A.wav"]


@pytest.mark.parametrize("identifier", ["XX1-002", "xx1-002", "YY2-001"])
def test_item_without_metadata_does_not_inherit_the_conditions_of_another_item(tmp_path, identifier):
    download_item(tmp_path, "XX1-001")
    write_item(tmp_path, f"{identifier}-A")
    write_item(tmp_path, "my-own-story")
    assert list_usable_recordings(tmp_path) == ["XX1-001-A.wav", "my-own-story.wav"]
    assert list_exclusions(read_sample_corpus(tmp_path)) == {ExclusionReason.ITEM_NOT_OPEN: [identifier]}
    assert len(list_usable_recordings(tmp_path, permitted=identifier)) == 3


def test_unlisted_recording_beside_a_closed_item_is_excluded(tmp_path):
    download_item(tmp_path, "XX1-001")
    download_item(tmp_path, "XX1-002", CLOSED_CONDITION)
    write_item(tmp_path, "renamed")
    (tmp_path / "XX1-001-A.eaf").unlink()
    write_eaf(tmp_path / "my transcript.eaf", media=[("XX1-001-A.wav", 0)])
    assert list_usable_recordings(tmp_path) == ["XX1-001-A.wav"]
    assert list_usable_recordings(tmp_path, permitted="renamed.wav") == ["XX1-001-A.wav", "renamed.wav"]


def test_download_does_not_close_an_unrelated_subdirectory(tmp_path):
    download_item(tmp_path / "Downloads", "XX1-002", CLOSED_CONDITION)
    write_item(tmp_path / "Downloads" / "fieldwork")
    assert list_usable_recordings(tmp_path / "Downloads" / "fieldwork") == list_usable_recordings(tmp_path) == ["a.wav"]


@pytest.mark.parametrize("path", ["media/XX1-002-A", "media/tape", "XX1/002/renamed", "XX1-002 (1)/renamed"])
def test_metadata_in_a_sibling_directory_applies(tmp_path, path):
    write_item(tmp_path / "media", "a")
    write_item(tmp_path / Path(path).parent, Path(path).name)
    write_archive_crate(
        tmp_path / "metadata" / "XX1-002-ro-crate-metadata.json", "XX1-002", CLOSED_CONDITION, ["tape.wav"]
    )
    assert list_usable_recordings(tmp_path) == ["a.wav"]


@pytest.mark.parametrize("condition", [OPEN_CONDITION, "Mixed (check individual items)", CLOSED_CONDITION])
def test_collection_conditions_do_not_show_an_item_to_be_open(tmp_path, condition):
    write_archive_crate(tmp_path / "XX1" / "ro-crate-metadata.json", "XX1", condition)
    download_item(tmp_path / "XX1" / "001", "XX1-001")
    write_item(tmp_path / "XX1" / "002", "XX1-002-A")
    write_item(tmp_path / "XX1" / "003", "tape")
    assert list_usable_recordings(tmp_path) == ["XX1-001-A.wav"]
    assert list_exclusions(read_sample_corpus(tmp_path)) == {ExclusionReason.ITEM_NOT_OPEN: ["XX1-002", "XX1-003"]}
    assert len(list_usable_recordings(tmp_path, permitted=["XX1-002", "XX1-003"])) == 3


def test_public_license_of_a_collection_covers_members_without_their_own(tmp_path):
    members = [
        {"@id": "#a", "@type": "RepositoryObject", "hasPart": {"@id": "a.wav"}},
        {"@id": "#b", "@type": "RepositoryObject", "hasPart": {"@id": "b.wav"}, "license": "Members only"},
    ]
    for stem in "abc":
        write_item(tmp_path / "files", stem)
    write_archive_crate(tmp_path / "ro-crate-metadata.json", "XX1", "CC BY 4.0", nodes=members)
    assert list_usable_recordings(tmp_path) == ["a.wav", "c.wav"]


@pytest.mark.parametrize("settings", [{"license": "Closed"}, {"private": True}, {"conditionsOfAccess": "Elders only"}])
def test_file_with_its_own_restriction_is_excluded(tmp_path, settings):
    write_item(tmp_path, "a")
    write_item(tmp_path, "b")
    write_crate(tmp_path, hasPart=[{"@id": "a.wav"}, {"@id": "b.wav", **settings}])
    assert list_usable_recordings(tmp_path) == ["a.wav"]


def test_terms_of_a_restricted_item_are_shown(tmp_path):
    write_item(tmp_path / "mine")
    download_item(tmp_path / "002", "XX1-002", metadata_name="{}-CAT-PDSC_ADMIN.xml")
    condition = "Open (subject to the access condition details)"
    write_admin_xml(tmp_path / "002" / "XX1-002-CAT-PDSC_ADMIN.xml", "XX1-002", condition, "Ask the family")
    assert "Ask the family" in read_sample_corpus(tmp_path).exclusions[0].detail


@pytest.mark.parametrize("layout", ["one zip", "zip for each item", "zip beside metadata"])
def test_conditions_apply_inside_zips(tmp_path, layout):
    for identifier, condition in (("XX1-001", OPEN_CONDITION), ("XX1-002", CLOSED_CONDITION)):
        download_item(tmp_path / "source" / ("all" if layout == "one zip" else identifier), identifier, condition)
    (tmp_path / "zips").mkdir()
    for directory in (tmp_path / "source").iterdir():
        if layout == "zip beside metadata":
            shutil.move(next(directory.glob("*.json")), tmp_path / "zips")
        shutil.make_archive(tmp_path / "zips" / directory.name, "zip", directory)
    assert list_usable_recordings(*(tmp_path / "zips").glob("*.zip")) == ["XX1-001-A.wav"]


@pytest.mark.parametrize("link_type", ["file", "directory", "file into an annex", "directory to another disk"])
def test_symbolic_link_has_the_conditions_of_its_target(tmp_path, link_type):
    item, selection = tmp_path / "XX1" / "002", tmp_path / "selection"
    write_item(selection)
    write_crate(selection)
    write_item(item / "audio", "b")
    write_crate(item, CLOSED_CONDITION)
    if link_type == "file into an annex":
        (item / "audio" / "b.wav").rename(tmp_path / "object")
        (item / "audio" / "b.wav").symlink_to("../../../object")
    elif link_type == "directory to another disk":
        (item / "audio").rename(tmp_path / "disk")
        (item / "audio").symlink_to(tmp_path / "disk")
    if link_type.startswith("file"):
        write_eaf(selection / "renamed.eaf")
        (selection / "renamed.wav").symlink_to("../XX1/002/audio/b.wav")
    else:
        (selection / "linked").symlink_to(item / "audio")
    assert list_usable_recordings(selection) == ["a.wav"]
    assert len(list_usable_recordings(selection, permitted="XX1-002")) == 2
    assert list_usable_recordings(selection, permitted="XX1-002", without_items="XX1-002") == ["a.wav"]


def test_broken_link_to_metadata_closes_the_item(tmp_path):
    write_item(tmp_path / "XX1" / "002")
    (tmp_path / "XX1" / "002" / "ro-crate-metadata.json").symlink_to("absent")
    with pytest.raises(StorianError, match=r"item is not open: XX1-002 \(ro-crate-metadata.json is damaged"):
        read_sample_corpus(tmp_path)


def test_named_recording_and_audio_directory_keep_their_conditions(tmp_path):
    download_item(tmp_path / "Downloads", "XX1-002", CLOSED_CONDITION)
    recording = tmp_path / "Downloads" / "XX1-002-A.wav"
    plan = plan_drafts(SourceConfig(path=str(recording)), tmp_path / "drafts", ".eaf", False)
    assert (plan.jobs, [exclusion.what for exclusion in plan.skipped]) == ([], ["XX1-002"])
    write_eaf(tmp_path / "texts" / "story.eaf", media=[(recording.name, 0)])
    write_eaf(write_wav(tmp_path / "audio" / "a.wav").parent.with_name("texts") / "a.eaf")
    corpus = read_sample_corpus(tmp_path / "texts", audio=[str(recording), str(tmp_path / "audio")])
    assert list_recordings(corpus) == ["a.wav"]
    assert list_exclusions(corpus) == {ExclusionReason.ITEM_NOT_OPEN: ["XX1-002"]}


@pytest.mark.parametrize(
    "restrict_item",
    [
        lambda directory: write_crate(directory, "Closed (subject to details)"),
        lambda directory: write_crate(directory, "Mixed (check individual items)"),
        lambda directory: write_crate(directory, "As yet unspecified"),
        lambda directory: write_crate(directory, private=True),
        lambda directory: write_crate(directory, license={"@id": "#absent"}),
        lambda directory: (directory / "ro-crate-metadata.json").write_text('{"@graph": ['),
        lambda directory: write_nested_admin_xml(directory, "Closed"),
        lambda directory: write_nested_admin_xml(directory, "Open", private="true"),
    ],
)
def test_restricted_item_is_excluded_unless_permitted(tmp_path, restrict_item):
    write_item(tmp_path / "XX1" / "001", "open")
    write_crate(tmp_path / "XX1" / "001")
    transcript = write_item(tmp_path / "XX1" / "002" / "inner", "closed")
    restrict_item(tmp_path / "XX1" / "002")
    corpus = read_sample_corpus(tmp_path)
    assert list_recordings(corpus) == ["open.wav"]
    assert list_exclusions(corpus) == {ExclusionReason.ITEM_NOT_OPEN: ["XX1-002"]}
    assert list_recordings(read_sample_corpus(tmp_path, permitted="xx1-002")) == ["closed.wav", "open.wav"]
    for inner_path in (transcript, transcript.parent):
        with pytest.raises(StorianError, match="XX1-002"):
            read_sample_corpus(inner_path)


def test_list_outside_a_closed_item_cannot_use_its_recording(tmp_path):
    write_wav(tmp_path / "XX1" / "002" / "a.wav")
    write_crate(tmp_path / "XX1" / "002", "Closed")
    (tmp_path / "list.csv").write_text("audio,text\nXX1/002/a.wav,zela\n")
    with pytest.raises(StorianError, match="not open"):
        read_sample_corpus(tmp_path)


def test_require_access_rejects_a_closed_recording_unless_permitted(tmp_path):
    download_item(tmp_path, "XX1-002", CLOSED_CONDITION)
    require_access([tmp_path / "XX1-002-A.wav"], ["XX1-002"])
    with pytest.raises(StorianError, match="list XX1-002 under `permitted`"):
        require_access([tmp_path / "XX1-002-A.wav"], [])
