# Both papers' studies, cut down for open corpora and two cores. docs/corpora.md says where to get them.
# It needs the extra `lm`. Its tables and figures are in results/published/.
name: open
languages:
  # Close to a language that Whisper knows, as Bislama is.
  sarawak: {path: data/sarawak-malay, tier: Sarawak}
  # A mid-sized archive collection, as Nafsan is.
  kichwa: {path: data/kichwa, split: {train: 0.85, validation: 0.05, test: 0.1}}
  # Small and far from all that Whisper knows, as Lelepa is.
  tusom: {path: data/tusom}
references:
  chinese: {path: data/common-voice/zh-CN, code: zh, limit: 60}
  english: {path: data/common-voice/en, code: en, limit: 60}
  french: {path: data/common-voice/fr, code: fr, limit: 60}
# The clips that are not scored, without their transcripts.
replay_audio: [data/common-voice/zh-CN, data/common-voice/en, data/common-voice/fr]
split: {hold_out: utterances}  # as for the published figures
model: openai/whisper-tiny
training: {epochs: 4, batch_size: 8}
methods:
  wav2vec2: {base: hubert, model: facebook/wav2vec2-base-960h}
  lstm: {training: {epochs: 15, batch_size: 8}}
experiments:
  transfer:
    methods: [full, lora, recommended]
    hours: {sarawak: all, kichwa: [0.1, 0.25, 0.5], tusom: [0.1, 0.25, 0.5]}
  forgetting: {language: tusom, hours: 0.25, methods: [full, lora]}
  components: {language: tusom, hours: 0.25, methods: [full, lora, lora-decoder, lora-encoder]}
  drift: {hours: {sarawak: all, kichwa: 0.25, tusom: 0.25}, methods: [full, lora], utterances: 20}
  sequence: {order: [kichwa, tusom], hours: 0.25, methods: [full, lora, dora, o-lora, recommended+replay]}
  recognizers: {language: kichwa, hours: 0.25, methods: [wav2vec2, wav2vec2+lm, lstm, full, recommended]}
