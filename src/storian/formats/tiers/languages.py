"""Detection of the languages that translations are written in, from a tier's name or from its words."""

import re
from collections import Counter

# Each row lists the aliases of one language; the first alias is its canonical name.
GLOBAL_LANGUAGES = """
english en eng engl inglés ingles inglês anglais englisch inggris английский 英文 英语
french fr fra fre français francais francés
spanish es spa esp español espanol castellano espagnol
portuguese pt por português portugues
german de deu ger deutsch
russian ru rus русский
chinese zh zho cmn chn mandarin 中文 汉语
"""
REGIONAL_ALIASES = """
indonesian ind indo idn indonesia bahasa malay melayu
bislama bis bisl tpi tp pisin tokpisin pijin pidgin
swahili kiswahili swa swh
hindi hin
nepali nep npi
arabic arabe árabe arb
japanese jpn 日本語
tetum tetun tet
"""
REGIONAL_LANGUAGES = """
afrikaans akan albanian amharic armenian assamese aymara azerbaijani bambara bangla bashkir basque
belarusian bemba bengali bosnian breton bulgarian burmese cantonese catalan cebuano chichewa creole créole croatian
czech danish dari dioula dutch dzongkha estonian ewe faroese farsi fijian filipino finnish fula fulfulde galician
georgian greek greenlandic guarani guaraní gujarati haitian hausa hawaiian hebrew hungarian icelandic igbo ilocano
ilokano irish italian italiano javanese jula kannada kazakh khmer kinyarwanda kirundi korean kreol
kreyol krio kriol kurdish kyrgyz lao latin latvian lingala lithuanian luganda macedonian malagasy malayalam maltese
manipuri maori māori marathi meitei mongolian motu nagamese nederlands nheengatu norsk norwegian nyanja odia
oriya oromo pashto persian polish punjabi quechua romanian samoan sango serbian sesotho setswana shona sindhi sinhala
slovak slovene slovenian somali sranan sundanese suomi svenska swedish tagalog tahitian tajik tamil tatar telugu
thai tibetan tigrinya tongan tswana turkish turkmen twi ukrainian urdu uyghur uzbek vietnamese welsh wolof
xhosa yakut yiddish yoruba zulu
"""
# Function words. Those that are also common syllables of other languages ("a", "i", "na") are omitted.
FUNCTION_WORD_LISTS = """
english the of and is are was were that this with for they you it he she his her their there what have has not will to
english in on at from about my we when then but who here would be been did does
french le les des une est et que qui dans pour pas il elle ils nous vous je sur avec au du ce sont la de un
spanish el los las que una del por para con es está pero y en se muy de la un su al lo
portuguese os que uma não com para ele ela é em do da dos um foi está de eu
german der die das und ist nicht ein eine ich sie er zu mit den auf wir
russian и в не на что он она я с это как они мы то
indonesian yang dan di ke itu ini dengan tidak saya dia mereka ada dari untuk akan sudah kami kita orang mau
bislama blong bilong long ol olgeta hem em mi yu wanpela wan dispela stap olsem mifala mipela
"""
MIN_FUNCTION_WORD_SHARE = 0.18
HAN_CHARACTER, KANA_CHARACTER = re.compile(r"[\u4e00-\u9fff]"), re.compile(r"[\u3040-\u30ff]")


def _parse_aliases(table: str) -> dict[str, str]:
    return {alias: row.split()[0] for row in table.splitlines() for alias in row.split()}


def _parse_function_words() -> dict[str, set[str]]:
    function_words: dict[str, set[str]] = {}
    for language, *words in map(str.split, FUNCTION_WORD_LISTS.strip().splitlines()):
        function_words.setdefault(language, set()).update(words)
    return function_words


GLOBAL_ALIASES = _parse_aliases(GLOBAL_LANGUAGES)
LANGUAGE_BY_ALIAS = {name: name for name in REGIONAL_LANGUAGES.split()} | _parse_aliases(REGIONAL_ALIASES)
LANGUAGE_BY_ALIAS |= GLOBAL_ALIASES
FUNCTION_WORDS = _parse_function_words()


def get_translation_rank(language: str) -> int:
    """Return how likely `language` is to be the target of a translation: 0 if it is unknown, up to 3 for English."""
    return bool(language) + (language in GLOBAL_ALIASES) + (language == "english")


def detect_language(word_counts: Counter[str]) -> str:
    """Return the language whose function words are frequent in `word_counts`, or "" if there is none."""
    text = "".join(word_counts)
    if 2 * len(HAN_CHARACTER.findall(text)) > len(text) and not KANA_CHARACTER.search(text):
        return "chinese"
    best_language, best_count = "", MIN_FUNCTION_WORD_SHARE * word_counts.total()
    for language, function_words in FUNCTION_WORDS.items():
        matches = word_counts.keys() & function_words
        is_attested = len(matches) >= (2 if language == "english" else 3) or "the" in matches
        if is_attested and (count := sum(word_counts[word] for word in matches)) >= best_count:
            best_language, best_count = language, count
    return best_language
