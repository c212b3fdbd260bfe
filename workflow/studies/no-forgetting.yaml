# The methods against forgetting, on open corpora and two cores. docs/corpora.md says where to get them.
name: no-forgetting
languages:
  sarawak: {path: data/sarawak-malay, tier: Sarawak}
  kichwa: {path: data/kichwa}
  tusom: {path: data/tusom}
  japanese: {path: data/common-voice/ja, code: ja, normaliser: hiragana, split: {hold_out: given}}
references:
  chinese: {path: data/common-voice/zh-CN, code: zh, limit: 60}
  english: {path: data/common-voice/en, code: en, limit: 60}
  french: {path: data/common-voice/fr, code: fr, limit: 60}
# The 40 clips of each that are not scored, without their transcripts.
replay_audio: [data/common-voice/zh-CN, data/common-voice/en, data/common-voice/fr]
split: {hold_out: utterances}  # as for the published figures
model: openai/whisper-tiny
training: {epochs: 3, batch_size: 8}
methods:
  recommended: {masking: 1}  # as docs/measurements.md has it
experiments:
  sequence:
    order: [sarawak, kichwa, tusom]
    hours: {sarawak: all, kichwa: 0.25, tusom: 0.25}
    methods: [full, average, replay, replay+average, recommended+replay, ewc, distill, routed, alone, joint]
  same-microphones: {kind: forgetting, language: japanese, hours: 0.25, methods: [routed]}
