import pytest

from storian.config.sections import TextNormalizationConfig
from storian.text.normalization import normalize_text
from tests.support.samples import list_exclusions, read_sample_corpus, write_wav

HIRAGANA = TextNormalizationConfig(normaliser="hiragana")


@pytest.mark.parametrize(
    ("text", "expected"),
    [("猫が好きです。", "ねこがすきです"), ("東京の コーヒー！", "とうきょうのこーひー"), ("ﾊﾟﾝは？", "ぱんは")],
)
def test_conversion_to_hiragana_is_idempotent(text, expected):
    assert normalize_text(text, HIRAGANA) == expected == normalize_text(expected, HIRAGANA)


def test_sentences_with_digits_or_foreign_names_are_excluded_and_counted(tmp_path):
    sentences = ["田中さんは猫が好き", "３匹の猫", "ロンドンへ行く", "ＰＣを買う", "パンを買う"]
    rows = [f"x\t{write_wav(tmp_path / 'clips' / f'{index}.wav').name}\t{text}" for index, text in enumerate(sentences)]
    (tmp_path / "train.tsv").write_text("\n".join(["client_id\tpath\tsentence", *rows]), "utf-8")
    corpus = read_sample_corpus(tmp_path, normaliser="hiragana")
    assert [utterance.text for utterance in corpus.utterances] == ["たなかさんはねこがすき", "ぱんをかう"]
    exclusion_counts = {reason: len(names) for reason, names in list_exclusions(corpus).items()}
    assert exclusion_counts == {"has digits": 1, "has a non-Japanese name": 2}
    assert corpus.stats.annotation_counts == {"train": 5}
