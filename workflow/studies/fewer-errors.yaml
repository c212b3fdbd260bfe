# `recommended` beside the paper's methods at their defaults, on open corpora. docs/corpora.md says where to get them.
name: fewer-errors
languages:
  kichwa: {path: data/kichwa}
  tusom: {path: data/tusom}
split: {hold_out: utterances}  # as for the published figures
model: openai/whisper-tiny
methods:
  full-500: {base: full, training: {warmup: 500}}  # the paper's warm-up
experiments:
  transfer: {methods: [full, lora, full-500, recommended], hours: 0.5}
