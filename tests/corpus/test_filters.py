"""`without_items` and `item_language`, and the rejection of values that match nothing."""

import pytest

from storian.errors import StorianError
from tests.support.samples import list_recordings, read_sample_corpus, write_crate, write_item, write_wav


def test_items_are_filtered_by_language_and_name_in_each_metadata_format(tmp_path):
    for item in "1234":
        write_item(tmp_path / "XX1" / item, f"r{item}")
    nodes = [{"@id": f"#{code}", "code": code} for code in ("erk", "bis", "eng")]
    erk, bis, eng = ({"@id": node["@id"]} for node in nodes)
    write_crate(tmp_path / "XX1" / "1", nodes=nodes, inLanguage=[erk, eng], **{"ldac:subjectLanguage": [erk]})
    write_crate(tmp_path / "XX1" / "2", nodes=nodes, contentLanguages=bis, subjectLanguages=erk)
    (tmp_path / "XX1" / "3" / "XX1-3-CAT-PDSC_ADMIN.xml").write_text(
        "<item><adminInfo><dataAccessConditions>Open</dataAccessConditions></adminInfo>"
        '<contentLanguages><language code="erk">Efate, South</language></contentLanguages></item>'
    )
    assert read_sample_corpus(tmp_path).stats.has_mixed_languages
    assert list_recordings(read_sample_corpus(tmp_path, item_language="ERK")) == ["r1.wav", "r3.wav"]
    assert list_recordings(read_sample_corpus(tmp_path, item_language="bis")) == ["r2.wav"]
    for name in ("XX1-2", "xx1/2", "r2", "r2.eaf"):
        assert list_recordings(read_sample_corpus(tmp_path, without_items=name)) == ["r1.wav", "r3.wav", "r4.wav"]


@pytest.mark.parametrize("config_key", ["without_speakers", "without_items", "item_language"])
def test_unmatched_filter_value_is_rejected(tmp_path, config_key):
    write_item(tmp_path)
    with pytest.raises(StorianError, match=f"`{config_key}` has 'AB', which matches none"):
        read_sample_corpus(tmp_path, **{config_key: "AB"})


def test_manifest_omits_untranscribed_recordings_that_the_filters_exclude(tmp_path):
    write_item(tmp_path / "erk")
    for name in ("erk/usable", "erk/excluded", "bis/other-language", "unstated/no-metadata"):
        write_wav(tmp_path / f"{name}.wav")
    for code in ("erk", "bis"):
        write_crate(tmp_path / code, inLanguage={"@id": f"#{code}", "code": code})
    corpus = read_sample_corpus(tmp_path, item_language="erk", without_items="excluded")
    assert [recording.name for recording in corpus.recordings] == ["a.wav", "usable.wav"]
