"""Words with which transcribers mark a non-speech event or unintelligible speech.

They are only matched inside brackets or between asterisks, so the same word in running text is never affected.
"""

import regex

EVENT_STEMS = (
    # English
    "laugh", "chuckl", "giggl", "cough", "sneez", "sniff", "snort", "breath", "inhal", "exhal", "whisper", "whistl",
    "swallow", "yawn", "pause", "silenc", "noise", "applau", "disfluen", "hesitat", "stutter", "interrupt", "overlap",
    "background", "lipsmack", "gestur",
    # French, Spanish, Portuguese, German, Indonesian and Russian
    "hésitat", "soupir", "bruit", "respir", "suspir", "ruido", "ruído", "aplauso", "silênci", "geräusch", "räusper",
    "seufz", "tertawa", "ketawa", "смех", "смеет", "смеёт", "кашел", "кашля", "пауз", "вздох", "вздых", "аплодис",
)  # fmt: skip
EVENT_WORDS = (
    "sigh", "sighs", "sighing", "gasp", "gasps", "groan", "groans", "grunt", "grunts", "sob", "sobs", "sobbing", "cry",
    "cries", "crying", "sings", "singing", "humming", "music", "throat", "click", "clicks", "clap", "claps", "clapping",
    "smack", "smacks", "nods", "smiles", "points", "pointing", "shouts", "shouting", "screams", "screaming", "cheering",
    "bark", "barks", "barking", "crows", "crowing", "rooster", "knock", "knocks", "knocking", "slams", "shuts", "rings",
    "ringing", "beep", "static", "filler", "break", "sic", "sil", "tsk", "hx",
    "rire", "rires", "toux", "tousse", "musique", "risa", "risas", "ríe", "riendo", "tos", "tose", "pausa", "música",
    "riso", "risos", "tosse", "lacht", "lachen", "hustet", "husten", "musik", "tawa", "batuk", "jeda", "шум", "музыка",
    "笑", "笑い", "笑声", "笑聲", "咳", "咳嗽", "咳払い", "拍手", "掌声", "掌聲", "音楽", "音乐", "音樂", "噪音",
    "雑音", "沈黙", "沉默", "停顿", "停頓", "ため息", "웃음", "기침", "박수", "음악",
)  # fmt: skip
UNINTELLIGIBLE_PHRASES = (
    "unclear", "not clear", "unintelligible", "unintell", "inaudible", "inaud", "indistinct", "indistinctly",
    "indiscernible", "indecipherable", "incomprehensible", "not understood", "untranscribed", "crosstalk", "cross-talk",
    "mumbles", "mumbling", "spoken_noise", "unknown word", "unknown words",
    "inintelligible", "incompréhensible", "ininteligible", "incomprensible", "no se entiende", "inaudível",
    "ininteligível", "incompreensível", "unverständlich", "onverstaanbaar", "tidak jelas", "нрзб", "неразборчиво",
    "pas clair", "poco claro", "unklar", "听不清", "聽不清", "聞き取れず", "聞き取り不能",
)  # fmt: skip
# These are short or general, so they match only if the brackets contain nothing else.
UNINTELLIGIBLE_CODES = ("unk", "unknown", "unv", "spn", "oov", "ui", "x", "xx")

EVENT_WORD = regex.compile(r"\b(?:\L<stems>|\L<words>\b)", regex.I, stems=EVENT_STEMS, words=EVENT_WORDS)
UNINTELLIGIBLE_PHRASE = regex.compile(r"\b\L<phrases>\b", regex.I, phrases=UNINTELLIGIBLE_PHRASES)
