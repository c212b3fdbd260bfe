# "Speech Recognition for Minority Languages Using HuBERT and Model Adaptation", with its settings.
# The paper used Common Voice 7.0 Japanese: download a release, and point the path at the directory that holds train.tsv.
# It needs the extras `japanese` and `lm`. docs/ctc.md says what was chosen where the paper is silent.
name: japanese
languages:
  japanese: {path: data/common-voice/ja, code: ja, normaliser: hiragana}
split: {hold_out: given}
training: {epochs: 100, warmup: 500}  # the paper has no cap: each run ends when its validation loss stops falling
seeds: [0, 1, 2]
experiments:
  recognizers: {language: japanese, methods: [hubert, lstm, hubert-scratch, hubert+lm]}
