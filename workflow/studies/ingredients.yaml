# What each part of `recommended` is worth. The figures are the validation CERs in each run's run.json.
name: ingredients
languages:
  kichwa: {path: data/kichwa}
  tusom: {path: data/tusom}
split: {hold_out: utterances}  # as for the published figures
model: openai/whisper-tiny
training: {epochs: 12, batch_size: 8}
methods:
  everything: {base: recommended, masking: 1}
  one-speed: {base: recommended, masking: 1, speed: 0}
  one-rate: {base: recommended, masking: 1, decoder_rate: 1}
experiments:
  transfer: {hours: 0.1, methods: [everything, one-speed, one-rate, recommended]}
