"""The directory layouts of Common Voice and LibriSpeech."""

from tests.support.samples import list_exclusions, list_spans, read_sample_corpus, write_wav
from tests.support.transcript_writers import write_rows

SPONTANEOUS_CLIP_COLUMNS = ["client_id", "audio_id", "audio_file", "duration_ms", "prompt_id", "prompt"]
SPONTANEOUS_HEADER = [*SPONTANEOUS_CLIP_COLUMNS, "transcription", "votes", "split"]


def list_labels(corpus):
    return [(utterance.speaker, utterance.text, utterance.predefined_split) for utterance in corpus.utterances]


def test_scripted_speech_counts_each_clip_once_and_keeps_its_split(tmp_path):
    sentences = ['"Zela varu', "NA", "tivo", "rem", "kodi"]
    rows = [(f"id{index}", f"c{index}.wav", sentence) for index, sentence in enumerate(sentences)]
    for _, clip_name, _ in rows:
        write_wav(tmp_path / "clips" / clip_name, 1)
    lists = {"validated": rows[:4], "train": rows[:1], "dev": rows[1:2], "test": rows[2:3], "invalidated": rows[4:]}
    for list_name, list_rows in lists.items():
        write_rows(tmp_path / f"{list_name}.tsv", [("client_id", "path", "sentence"), *list_rows])
    corpus = read_sample_corpus(tmp_path)
    assert list_labels(corpus) == [
        ("id0", "zela varu", "train"),
        ("id1", "na", "validation"),
        ("id2", "tivo", "test"),
        ("id3", "rem", ""),
    ]
    assert {utterance.end for utterance in corpus.utterances} == {1}


def test_spontaneous_speech_reads_only_validated_transcriptions_unless_renamed(tmp_path):
    clips = [
        ('"Zela [disfluency] varu', 1, "train"),
        ("kodi", 2, "dev"),
        ("tivo", 1, "test"),
        ("rem", 1, "unassigned"),
        ("nus", 0, ""),
        ("", 0, ""),
    ]
    rows = [
        (f"id{index}", index, f"s{index}.wav", 1000, 7, "What do you eat?", *clip) for index, clip in enumerate(clips)
    ]
    for _, _, clip_name, *_ in rows:
        write_wav(tmp_path / "audios" / clip_name, 1)
    write_rows(tmp_path / "ss-corpus-qaa.tsv", [SPONTANEOUS_HEADER, *rows])
    write_rows(
        tmp_path / "ss-reported-audios-qaa.tsv", [[*SPONTANEOUS_CLIP_COLUMNS, "reason"], [*rows[5][:6], "other"]]
    )
    corpus = read_sample_corpus(tmp_path)
    assert list_labels(corpus) == [
        ("id0", "zela varu", "train"),
        ("id1", "kodi", "validation"),
        ("id2", "tivo", "test"),
        ("id3", "rem", ""),
    ]
    assert list_exclusions(corpus) == {
        "transcript not read": ["ss-reported-audios-qaa.tsv"],
        "line not read": ["ss-corpus-qaa.tsv line 6"],
        "recording has no transcript": ["audios/s4.wav", "audios/s5.wav"],
    }
    (tmp_path / "ss-corpus-qaa.tsv").rename(tmp_path / "all.tsv")
    assert read_sample_corpus(tmp_path).utterances[-1].text == "nus"


def test_spontaneous_speech_transcription_with_a_quoted_line_break(tmp_path):
    write_wav(tmp_path / "audios" / "s0.wav", 1)
    row = ("id0", 0, "s0.wav", 1000, 7, "Why?", '"Zela ""moti""\nvaru"', 1, "train")
    write_rows(tmp_path / "ss-corpus-qaa.tsv", [SPONTANEOUS_HEADER, row])
    assert list_spans(read_sample_corpus(tmp_path)) == [(0, 1, "zela moti varu")]


def test_librispeech_id_determines_recording_and_speaker(tmp_path):
    write_wav(tmp_path / "19" / "198" / "19-198-0001.wav", 2)
    (tmp_path / "19" / "198" / "19-198.trans.txt").write_text("19-198-0001 ZELA VARU\n\n")
    (utterance,) = read_sample_corpus(tmp_path).utterances
    assert (utterance.id, utterance.speaker, utterance.text, utterance.end) == ("19-198-0001", "19", "zela varu", 2)
