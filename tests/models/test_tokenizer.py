import pytest
from hypothesis import given
from hypothesis import strategies as st

from storian.models.whisper.tokenizer import PROMPT_LENGTH, ExtendedTokenizer


@pytest.fixture(scope="module")
def tokenizer(whisper_tiny):
    return ExtendedTokenizer(whisper_tiny)


@given(st.text("ap̃m ʔɯĩĸñŋ'͡ɕ漢:]-^\\<|>", min_size=1), st.booleans())
def test_decode_inverts_encode(tokenizer, text, add_characters):
    tokenizer = tokenizer.with_added_characters("ap̃m ʔɯĩĸñŋ'͡ɕ漢:") if add_characters else tokenizer
    assert tokenizer.decode(tokenizer.encode(f" {text}")) == f" {text}"


def test_only_characters_without_a_single_token_are_added(tokenizer):
    extended = tokenizer.with_added_characters("añɯĸ")
    assert extended.added_characters == ["ĸ", "ɯ"]
    assert extended.encode("ɯ") == [51866]


def test_special_token_in_text_is_encoded_as_text(tokenizer):
    assert max(tokenizer.encode("<|endoftext|>")) < tokenizer.end_token_id


def test_label_limit_is_448_tokens_with_prompt_and_end_token(tokenizer):
    longest_text = " ".join(["the"] * 443)
    assert len(tokenizer.build_prompt("mi")) == PROMPT_LENGTH
    assert len(tokenizer.build_label(longest_text, "mi")) == 448
    assert tokenizer.is_within_token_limit(longest_text)
    assert not tokenizer.is_within_token_limit(f"{longest_text} the")
