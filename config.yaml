# The demo: whisper-tiny on the synthetic speech in demo/archive. Its three languages are invented.
# docs/config.md has every key.
name: demo
description: Synthetic speech in three invented languages. These figures say nothing of any real language.
languages:
  zelmo: {path: demo/archive/SYN1}
  dravik: {path: demo/archive/SYN2, replace: {"p$": "p̃", "m$": "m̃"}}
  oshung: {path: demo/archive/SYN3}
references:
  english: {path: demo/archive/synthetic-en, code: en}
  french: {path: demo/archive/synthetic-fr, code: fr}
model: openai/whisper-tiny
training: {epochs: 3, batch_size: 8, learning_rate: 1e-3}  # a few dozen steps need a high rate to move an adapter
methods:
  full: {training: {learning_rate: 1e-4, extend_vocabulary: [dravik, oshung]}}
  lstm: {training: {epochs: 12, batch_size: 4}}
seeds: [0]
experiments:
  transfer: {methods: [full, lora], hours: {zelmo: [0.02, all], dravik: all, oshung: all}}
  forgetting: {language: dravik, methods: [lora, full]}
  components: {language: dravik, methods: [full, lora, lora-decoder, lora-encoder]}
  drift: {methods: [full, lora], utterances: 5}
  sequence: {order: [dravik, oshung], methods: [full, lora, o-lora]}
  recognizers: {language: zelmo, methods: [full, lstm]}
