import math
import random

import pytest

from storian.text.interpolation import train_interpolated_model, write_interpolated_arpa
from storian.text.ngram_model import EOS_CHARACTER, NgramModel
from storian.text.ngram_training import ARPA_FILE, train_ngram_model
from storian.text.word_model import WordModel


def generate_words(letters, count):
    rng = random.Random(letters)
    return ["".join(rng.choices(letters, k=rng.randint(3, 7))) for _ in range(count)]


def generate_lines(words, count, seed):
    rng = random.Random(seed)
    return [" ".join(rng.choices(words, k=4)) for _ in range(count)]


WORDS, FOREIGN_WORDS = generate_words("aikmt", 80), generate_words("aeokps", 300)
TRAINING_LINES, VALIDATION_LINES = generate_lines(WORDS, 15, 0), generate_lines(WORDS, 30, 1)
SIMILAR_LINES, FOREIGN_LINES = generate_lines(WORDS, 100, 2), generate_lines(FOREIGN_WORDS, 400, 3)


def train_model(directory, sources, validation_sets=(VALIDATION_LINES,)):
    results = train_interpolated_model(TRAINING_LINES, sources, list(validation_sets), 4, directory, with_words=True)
    return [result.weight for result in results]


def test_similar_text_and_word_list_are_retained_and_a_larger_foreign_text_is_dropped(tmp_path):
    similar_weight, word_list_weight, *other_weights = train_model(tmp_path, [SIMILAR_LINES, WORDS, FOREIGN_LINES, []])
    assert similar_weight > 0 and word_list_weight > 0 and other_weights == [0, 0]
    assert f"{ord('p'):x}" not in (tmp_path / ARPA_FILE).read_text().split()


def test_nothing_is_written_if_every_source_is_dropped(tmp_path):
    assert train_model(tmp_path, [FOREIGN_LINES]) == [0]
    assert not any(tmp_path.iterdir())


def test_source_is_retained_if_it_helps_any_language(tmp_path):
    (weight,) = train_model(tmp_path, [FOREIGN_LINES], [VALIDATION_LINES * 30, generate_lines(FOREIGN_WORDS, 3, 4)])
    assert weight > 0


def test_word_list_makes_its_words_more_probable_within_a_sentence(tmp_path):
    train_ngram_model(TRAINING_LINES, 4, tmp_path)
    baseline = NgramModel(tmp_path / ARPA_FILE)
    train_model(tmp_path, [WORDS])
    text = " ".join([word for word in WORDS if word not in " ".join(TRAINING_LINES)][:4]) + EOS_CHARACTER
    assert WordModel.load(tmp_path).score_continuation("", text) > baseline.score_continuation("", text) + 10


@pytest.mark.parametrize("prefix", ["", WORDS[0][:2], WORDS[0], f"{WORDS[1]} ", "tttttttt", f"{WORDS[1]} k"])
def test_next_character_probabilities_sum_to_one_and_are_positive(tmp_path, prefix):
    # A backoff model needs an unseen successor in each context, to which it gives the discounted probability.
    train_model(tmp_path, [[*SIMILAR_LINES, "ŋɯ ɯŋ ŋ"], WORDS])
    for model in (NgramModel(tmp_path / ARPA_FILE), WordModel.load(tmp_path)):
        probabilities = [math.exp(model.score_continuation(prefix, symbol)) for symbol in f"aikmtŋɯ {EOS_CHARACTER}"]
        assert sum(probabilities) == pytest.approx(1, abs=1e-3) and min(probabilities) > 0


def test_score_does_not_depend_on_how_the_text_is_divided(tmp_path):
    train_model(tmp_path, [SIMILAR_LINES])
    model, text = WordModel.load(tmp_path), VALIDATION_LINES[0]
    piecewise_logprob = model.score_continuation("", text[:9]) + model.score_continuation(text[:9], text[9:])
    assert piecewise_logprob == pytest.approx(model.score_continuation("", text))


def test_interpolated_arpa_has_the_weighted_probability_of_each_seen_ngram(tmp_path):
    models = []
    for lines in (TRAINING_LINES, SIMILAR_LINES):
        train_ngram_model(lines, 3, tmp_path)
        models.append(NgramModel(tmp_path / ARPA_FILE))
    write_interpolated_arpa(models, [0.25, 0.75], tmp_path / ARPA_FILE)
    ngram = TRAINING_LINES[0][:3]
    expected = 0.25 * math.exp(models[0].get_logprob(ngram)) + 0.75 * math.exp(models[1].get_logprob(ngram))
    assert math.exp(NgramModel(tmp_path / ARPA_FILE).get_logprob(ngram)) == pytest.approx(expected)
