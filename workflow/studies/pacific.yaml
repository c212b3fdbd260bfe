# "Continual Adaptation for Pacific Indigenous Speech Recognition", with its whole grid and its settings.
# Its corpora are PARADISEC's and may not be passed on: download them, and point each path at its directory.
# docs/method.md says what was chosen where the paper is silent.
name: pacific
languages:
  bislama: {path: data/bislama}
  nafsan: {path: data/nafsan, replace: {"p$": "p̃", "m$": "m̃"}}
  lelepa: {path: data/lelepa, replace: {"p$": "p̃", "m$": "m̃"}}
references:
  chinese: {path: data/common-voice/zh-CN, code: zh, metric: cer, limit: 2000}
  english: {path: data/LibriSpeech/test-clean, code: en}
  french: {path: data/common-voice/fr, code: fr, limit: 2000}
split: {train: 0.8, validation: 0.1, test: 0.1, hold_out: utterances, same_text: anywhere}
model: openai/whisper-small
training:
  window: padded
  epochs: 16
  patience: 4
  batch_size: 16
  learning_rate: 1e-4
  warmup: 500
  extend_vocabulary: [bislama, nafsan, lelepa]
seeds: [0, 1, 2]
experiments:
  transfer:
    methods: [full, lora]
    hours:
      bislama: [0.5, 1, 2, 5, 10]
      nafsan: [0.5, 1, 2, 5, 10]
      lelepa: [0.5, 1, 2]
  forgetting: {language: lelepa, methods: [lora, full]}
  components: {language: lelepa, methods: [full, lora, lora-decoder, lora-encoder]}
  drift: {hours: 2, methods: [full, lora]}
  sequence: {order: [nafsan, lelepa], methods: [full, lora, dora, o-lora]}
  replication: {}
