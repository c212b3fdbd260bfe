# Whether the short window and bf16 cost accuracy. docs/speed.md has our figures.
name: shortcuts
languages:
  kichwa: {path: data/kichwa, split: {train: 0.85, validation: 0.05, test: 0.1}}
split: {hold_out: utterances}  # as for the published figures
model: openai/whisper-tiny
training: {epochs: 4, batch_size: 8}
methods:
  full-fp32: {base: full, training: {precision: fp32}}
  lora-fp32: {base: lora, training: {precision: fp32}}
  # The usual recipe's arithmetic.
  full-padded: {base: full, training: {window: padded, time_shift: 0, noise: 0}}
  lora-padded: {base: lora, training: {window: padded, time_shift: 0, noise: 0}}
experiments:
  transfer: {methods: [full, full-fp32, full-padded, lora, lora-fp32, lora-padded], hours: 0.25}
