"""`without_speakers` covers every name of a person and every use of their audio."""

import shutil
from pathlib import Path

import pytest

from storian.config.sections import ReplayAudioConfig, SourceConfig
from storian.corpus.manifest import ExclusionReason
from storian.corpus.unlabeled_audio import select_unlabeled_audio
from storian.errors import StorianError
from storian.inference.draft_planner import plan_drafts
from storian.store.paths import StudyPaths, find_study_corpora
from tests.support.samples import (
    ANNOTATIONS,
    NORMALIZED_ANNOTATIONS,
    TRANSLATED_ANNOTATIONS,
    generate_noise,
    list_recordings,
    read_sample_corpus,
    write_crate,
    write_eaf,
    write_item,
    write_mp3,
    write_wav,
)


def write_session(directory, stem, tier_name, participant=None):
    write_wav(directory / f"{stem}.wav")
    write_eaf(directory / f"{stem}.eaf", {tier_name: {"lines": ANNOTATIONS, "speaker": participant}})


def write_transcriber(path, speaker_id, name):
    write_wav(path.with_suffix(".wav"))
    turn = f'<Turn speaker="{speaker_id}" startTime="0" endTime="2"><Sync time="0"/>zela {path.stem}</Turn>'
    speakers = f'<Speakers><Speaker id="{speaker_id}" name="{name}"/></Speakers>'
    path.write_text(f"<Trans>{speakers}<Episode><Section>{turn}</Section></Episode></Trans>")


def write_chat(path, code, name):
    write_wav(path.with_suffix(".wav"))
    headers = f"@UTF8\n@Begin\n@Participants:\t{code} {name} Adult\n@Media:\t{path.stem}, audio\n"
    path.write_text(f"{headers}*{code}:\tzela varu . \x150_2000\x15\n@End\n")


def list_drafted_recordings(*paths, study_corpora=(), **settings):
    plan = plan_drafts(
        SourceConfig(path=list(map(str, paths)), **settings), Path("drafts"), ".eaf", True, study_corpora
    )
    return sorted(job.recording.name for job in plan.jobs)


@pytest.fixture
def withdrawn_corpus(tmp_path):
    """A corpus read without AL, beside a directory of other recordings, of which only `usable.wav` may be used."""
    write_session(tmp_path / "corpus", "a", "tx@AL", "Ann Lee")
    write_session(tmp_path / "corpus", "b", "tx@BB")
    write_session(tmp_path / "unlabeled", "named", "tx", "Ann Lee")
    write_wav(tmp_path / "unlabeled" / "usable.wav")
    write_wav(tmp_path / "unlabeled" / "item" / "listed.wav")
    write_crate(tmp_path / "unlabeled" / "item", speaker={"name": "Ann Lee"})
    write_mp3(tmp_path / "unlabeled" / "a.mp3", generate_noise(3.5))
    shutil.copy(tmp_path / "corpus" / "a.wav", tmp_path / "unlabeled" / "renamed.wav")
    return read_sample_corpus(tmp_path / "corpus", without_speakers="AL")


@pytest.mark.parametrize("requested", ["KT", "Leitau Sope", "mot2", "L. Sope"])
def test_withdrawal_follows_names_across_formats(tmp_path, requested):
    write_session(tmp_path, "suffix", "tx@KT")
    write_session(tmp_path, "both", "tx@KT", "Leitau Sope")
    write_session(tmp_path, "participant", "tx", "Sope, Leitau")
    write_session(tmp_path, "tier-name", "Leitau Sope")
    write_session(tmp_path, "joint", "tx", "BB+KT")
    write_transcriber(tmp_path / "transcriber.trs", "spk1", "Leitau Sope")
    write_chat(tmp_path / "chat.cha", "MOT2", "Leitau_Sope")
    write_item(tmp_path / "item", "listed")
    write_crate(tmp_path / "item", interviewer={"name": "Leitau Sope"})
    write_session(tmp_path, "kept", "tx@BB")
    write_transcriber(tmp_path / "same-id.trs", "spk1", "Bob Day")
    corpus = read_sample_corpus(tmp_path, without_speakers=requested)
    assert list_recordings(corpus) == [recording.name for recording in corpus.recordings] == ["kept.wav", "same-id.wav"]
    assert list_drafted_recordings(tmp_path, without_speakers=requested) == ["kept.wav", "same-id.wav"]


@pytest.mark.parametrize("requested", ["KT", "Ann Lee"])
def test_tier_name_is_linked_to_its_participant(tmp_path, requested):
    write_session(tmp_path, "a", "tx-KT", "Ann Lee")
    write_session(tmp_path, "b", "KT")
    write_session(tmp_path, "c", "tx", "Ann Lee")
    write_session(tmp_path, "d", "tx")
    assert list_recordings(read_sample_corpus(tmp_path, without_speakers=requested)) == ["d.wav"]


def test_name_in_an_excluded_file_is_followed(tmp_path):
    write_session(tmp_path, "a", "tx@KT", "Leitau Sope")
    write_session(tmp_path, "b", "tx", "Leitau Sope")
    write_session(tmp_path, "c", "tx@BB")
    assert list_recordings(read_sample_corpus(tmp_path, without_speakers="KT", without_items="a.eaf")) == ["c.wav"]


def test_only_speaker_of_an_item_is_linked_to_its_only_label(tmp_path):
    for item, label, name in (("1", "KT", "Ann Lee"), ("2", "A", "Ann Lee"), ("3", "A", "Bob Day")):
        write_session(tmp_path / item, f"r{item}", f"tx@{label}")
        write_crate(tmp_path / item, speaker={"name": name})
    write_session(tmp_path, "r4", "tx@KT")
    for requested in ("KT", "Ann Lee"):
        assert list_recordings(read_sample_corpus(tmp_path, without_speakers=requested)) == ["r3.wav"]


def test_second_speaker_of_a_file_is_not_withdrawn_for_matching_initials(tmp_path):
    write_wav(tmp_path / "a.wav")
    write_eaf(
        tmp_path / "a.eaf", {"tx@AL": ANNOTATIONS[:1], "tx@AD": {"lines": ANNOTATIONS[1:], "speaker": "Adam Lowe"}}
    )
    assert [utterance.speaker for utterance in read_sample_corpus(tmp_path, without_speakers="AL").utterances] == [
        "Adam Lowe"
    ] * 2


@pytest.mark.parametrize(
    ("tier_name", "text"),
    [("ft@AL", "yes"), ("tx@AL", ""), ("tx@AL", "xxx"), ("AL_words", "rem"), ("other", "{SPEAKER=AL} rem")],
)
def test_speech_on_an_unread_tier_excludes_overlaps_and_gaps(tmp_path, tier_name, text):
    write_wav(tmp_path / "a.wav")
    write_eaf(tmp_path / "a.eaf", {"tx@BB": ANNOTATIONS, tier_name: [(0.95, 1.25, text)]})
    corpus = read_sample_corpus(tmp_path, tier="tx@BB", without_speakers="AL")
    assert [(utterance.start, utterance.gap_seconds) for utterance in corpus.utterances] == [(1.3, 0), (2.4, 0)]


def test_speech_in_an_excluded_transcript_excludes_annotations_without_a_speaker(tmp_path):
    write_item(tmp_path, "a")
    write_eaf(tmp_path / "old.eaf", {"tx@AL": ANNOTATIONS[:1]}, [("a.wav", 0)])
    write_item(tmp_path, "b")
    (tmp_path / "b.trs").write_text('<Trans><Speakers><Speaker id="spk1" name="AL"/>')
    write_item(tmp_path, "c")
    assert list_recordings(read_sample_corpus(tmp_path, without_speakers="AL", without_items="old.eaf")) == ["c.wav"]


def test_comment_tier_and_unused_tier_do_not_exclude_other_speakers(tmp_path):
    write_wav(tmp_path / "a.wav")
    write_eaf(tmp_path / "a.eaf", {"tx@BB": ANNOTATIONS, "tx@AL": [], "notes@AL": [(0, 3.5, "checked")]})
    assert len(read_sample_corpus(tmp_path, without_speakers="AL").utterances) == 3


def test_translation_tier_does_not_link_the_translator_to_the_speaker(tmp_path):
    write_wav(tmp_path / "a.wav")
    tiers = {
        "tx@AL": {"lines": ANNOTATIONS, "speaker": "Ann Lee"},
        "ft@BB": {"lines": TRANSLATED_ANNOTATIONS, "parent": "tx@AL"},
    }
    write_eaf(tmp_path / "a.eaf", tiers)
    write_session(tmp_path, "b", "tx@BB")
    assert list_recordings(read_sample_corpus(tmp_path, without_speakers="AL")) == ["b.wav"]


def test_item_of_the_transcript_lists_the_speakers_of_a_recording_elsewhere(tmp_path):
    write_eaf(tmp_path / "item" / "story.eaf")
    write_crate(tmp_path / "item", speaker=[{"name": "Ann Lee"}, {"name": "Bob Day"}])
    write_wav(tmp_path / "audio" / "story.wav")
    write_item(tmp_path / "mine")
    assert list_recordings(read_sample_corpus(tmp_path, without_speakers="Ann Lee")) == ["a.wav"]


def test_placeholder_can_be_withdrawn_and_does_not_link_speakers(tmp_path):
    write_session(tmp_path, "a", "tx@AL", "unknown")
    write_session(tmp_path, "b", "tx@BB", "unknown")
    write_session(tmp_path, "c", "tx@CC")
    assert list_recordings(read_sample_corpus(tmp_path, without_speakers="AL")) == ["b.wav", "c.wav"]
    assert list_recordings(read_sample_corpus(tmp_path, without_speakers="unknown")) == ["c.wav"]


def test_list_row_withdraws_only_its_own_clip(tmp_path):
    for name in "abc":
        write_wav(tmp_path / f"{name}.wav", 1)
    (tmp_path / "list.csv").write_text("audio,speaker,text\na.wav,AL,zela\nb.wav,Ann Lee,varu\nc.wav,BB,tivo\n")
    assert list_recordings(read_sample_corpus(tmp_path, without_speakers="AL")) == ["c.wav"]
    assert list_drafted_recordings(tmp_path, without_speakers="AL") == ["c.wav"]


def test_withdrawn_speaker_is_not_replayed(tmp_path, withdrawn_corpus):
    unlabeled_audio = select_unlabeled_audio(ReplayAudioConfig(path=str(tmp_path)), [withdrawn_corpus])
    assert [path.name for path in unlabeled_audio.recordings] == ["usable.wav"]


def test_drafts_honor_the_withdrawal_in_the_runs_study(tmp_path, withdrawn_corpus):
    paths = StudyPaths("study", tmp_path / "results")
    withdrawn_corpus.save(paths.get_corpus_path("nafsan"))
    (run_directory := paths.get_run_record_path("full").parent).mkdir(parents=True)
    study_corpora = find_study_corpora(run_directory)
    assert list_drafted_recordings(tmp_path / "corpus", tmp_path / "unlabeled", study_corpora=study_corpora) == [
        "b.wav",
        "usable.wav",
    ]


def test_named_recording_is_not_drafted_if_a_transcript_beside_it_names_the_speaker(tmp_path):
    write_session(tmp_path / "corpus", "a", "tx@AL")
    (tmp_path / "link.wav").symlink_to(tmp_path / "corpus" / "a.wav")
    for path in (tmp_path / "corpus" / "a.wav", tmp_path / "link.wav"):
        plan = plan_drafts(SourceConfig(path=str(path), without_speakers="AL"), Path("drafts"), ".eaf", False)
        assert plan.jobs == []
        assert [exclusion.reason for exclusion in plan.skipped] == [ExclusionReason.SPEAKER_WITHDRAWN]


def test_drafts_report_an_excluded_item_and_reject_an_unknown_speaker(tmp_path):
    for stem in "ab":
        write_wav(tmp_path / f"{stem}.wav")
    plan = plan_drafts(SourceConfig(path=str(tmp_path), without_items="a"), Path("drafts"), ".eaf", False)
    assert ([job.name for job in plan.jobs], [exclusion.what for exclusion in plan.skipped]) == (["b.wav"], ["a"])
    with pytest.raises(StorianError, match="`without_speakers` has 'AL', which matches none"):
        list_drafted_recordings(tmp_path, without_speakers="AL")


def test_withdrawn_speech_is_absent_from_labels_gaps_and_tier_samples(tmp_path):
    tiers = {
        "tx@AA": {"lines": [(0, 1, "mine")], "speaker": "AA"},
        "tx@BB": {"lines": [(0.9, 2, "spoken over"), (2.2, 2.6, "kept"), (3, 3.4, "so {SPEAKER=aa} mine")]},
        "tx": [(2.7, 2.9, "nameless")],
    }
    write_wav(tmp_path / "1" / "a.wav")
    write_eaf(tmp_path / "1" / "a.eaf", tiers)
    write_wav(tmp_path / "2" / "b.wav")
    write_eaf(tmp_path / "2" / "b.eaf", {"tx@CD": ANNOTATIONS})
    write_crate(tmp_path / "2", speaker=[{"name": "Cy Dee"}, {"name": "Eve"}])
    write_item(tmp_path / "3", "c", ANNOTATIONS[:1])
    corpus = read_sample_corpus(tmp_path, without_speakers=["aa", "Cy Dee"])
    assert [(utterance.text, utterance.gap_seconds) for utterance in corpus.utterances] == [
        ("kept", 0),
        (NORMALIZED_ANNOTATIONS[0][2], 0),
    ]
    assert corpus.stats.tier_samples == {"1/a.eaf": {"tx@BB": "kept"}, "3/c.eaf": {"default": ANNOTATIONS[0][2]}}


def test_manifest_omits_untranscribed_recordings_and_copies_of_a_withdrawn_speaker(tmp_path, withdrawn_corpus):
    corpus = read_sample_corpus(tmp_path, without_speakers="AL")
    assert [recording.name for recording in corpus.recordings] == ["b.wav", "usable.wav"]


def test_manifest_omits_a_shared_recording_but_retains_the_other_speakers_utterances(tmp_path):
    write_wav(tmp_path / "a.wav")
    write_eaf(tmp_path / "a.eaf", {"tx@AL": ANNOTATIONS[:1], "tx@BB": ANNOTATIONS[1:]})
    corpus = read_sample_corpus(tmp_path, without_speakers="AL")
    assert ([utterance.speaker for utterance in corpus.utterances], corpus.recordings) == (["BB", "BB"], [])
