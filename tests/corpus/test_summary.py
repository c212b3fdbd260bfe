"""The summary that `storian inspect` and the report show."""

from storian.corpus.summary import format_sections, summarize_corpus
from tests.support.samples import read_sample_corpus, write_item, write_wav


def test_summary_reports_inconsistent_orthography_until_it_is_corrected(tmp_path):
    write_item(tmp_path, annotations=[(0, 0.9, "p̃ata ta'o ta’o"), (1, 1.9, "p$ata tаta ta:o"), (2, 22, "tata")])
    write_wav(tmp_path / "new.wav", 36)
    summary = "\n".join(format_sections(summarize_corpus(read_sample_corpus(tmp_path)), None))
    for expected in (
        "Untranscribed hours: 0.010 in recordings with no transcript",
        "a.eaf, default: p̃ata ta'o",
        "beside а (cyrillic small letter a; 1, as in tаta)",
        "p$ (in p$ata) beside p̃ (in p̃ata)",
        "’ (right single quotation mark; 1, as in ta’o)",
        ": (1, as in ta:o)",
        "a_00002000-22000: 4 letters in 20.00 s",
    ):
        assert expected in summary
    corrected_corpus = read_sample_corpus(tmp_path, replace={"p$": "p̃", "а": "a"}, letters=":")
    corrected_summary = "\n".join(format_sections(summarize_corpus(corrected_corpus), None))
    assert "Look-alikes" not in corrected_summary and "Punctuation inside" not in corrected_summary
