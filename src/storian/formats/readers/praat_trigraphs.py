"""Praat's backslash trigraphs, in which a TextGrid stores the characters that Praat displays: `\\sh` is ʃ."""

import re

# Each entry is the two characters after the backslash, then their value. ◌ carries a combining mark.
ACCENTED_LETTERS = """
A"Ä a"ä A'Á a'á A;Ą a;ą A^Â a^â A`À a`à AoÅ aoå A~Ã a~ã C'Ć c'ć C,Ç c,ç C<Č c<č D<Ď d<ď E"Ë e"ë E'É e'é E;Ę
e;ę E<Ě e<ě E^Ê e^ê E`È e`è G<Ǧ g<ǧ I"Ï i"ï I'Í i'í I^Î i^î I`Ì i`ì N'Ń n'ń N<Ň n<ň N~Ñ n~ñ O"Ö o"ö O'Ó o'ó
O:Ő o:ő O^Ô o^ô O`Ò o`ò O~Õ o~õ R<Ř r<ř S'Ś s'ś S<Š s<š T<Ť t<ť U"Ü u"ü U'Ú u'ú U:Ű u:ű U^Û u^û U`Ù u`ù UoŮ
uoů Y"Ÿ y"ÿ Y'Ý y'ý Z!Ż z!ż Z'Ź z'ź Z<Ž z<ž
"""
PHONETIC_SYMBOLS = """
'1ˈ '2ˌ .fˑ 9-ʢ 9eʕ :fː ?-ʡ ?gʔ ^9ˁ ^?ˀ ^fᶠ ^Gᶭ ^gˠ ^Hʱ ^hʰ ^jʲ ^lˡ ^Mᵚ ^mᵐ ^Nᵑ ^nⁿ ^sˢ ^wʷ ^xˣ ^Yᶣ ^yʸ a_ª
abɒ AeÆ aeæ apʼ asɑ atɐ ayɒ b^ɓ bcʙ ccɕ ctɔ D-Đ d-đ d.ɖ d^ɗ dhð e-ɘ efɛ erɜ f.ɽ fdƒ ffɸ fhɾ FIﬁ FLﬂ G^ʛ g^ɠ
gcɢ gfɣ gsɡ h-ħ h^ɦ hcʜ hjɧ hr˞ hsʊ htɥ i-ɨ icɪ idɿ irʅ j-ɟ j^ʄ jcʝ kbɞ l-ɬ l.ɭ L/Ł l/ł lcʟ lzɮ l~ɫ mjɱ mlɰ
mtɯ n.ɳ ncɴ ngŋ njɲ o-ɵ O.ʘ O/Ø o/ø o_º Oeɶ oeœ r.ɻ rcʀ rhɤ riʁ rlɺ rtɹ s.ʂ shʃ srɚ ssß swə t.ʈ ThÞ thþ tSʧ
tsʦ u-ʉ vsʋ vtʌ wtʍ ycʏ ytʎ z.ʐ zcʑ zhʒ |-ǂ |1ǀ |2ǁ
"""
DIACRITICS = """
'^◌́ +v◌̟ -^◌̄ -v◌̠ 0^◌̊ 0v◌̥ 3v◌̹ :^◌̈ :v◌̤ ^^◌̂ `^◌̀ cn◌̚ cv◌̜ Dv◌̻ li◌͡ N^◌̆ Nv◌̪ nv◌̯ T(◌̘ T)◌̙ T^◌̝ Tv◌̞
Uv◌̺ v^◌̌ x^◌̽ |v◌̩ ~<◌̴ ~^◌̃ ~v◌̰
"""
GREEK = """
AlΑ alα BeΒ beβ bfβ cfχ CiΧ ciχ DeΔ deδ EpΕ epε EtΗ etη f2ϕ FiΦ fiφ GaΓ gaγ IoΙ ioι KaΚ kaκ LaΛ laλ MuΜ muμ
NuΝ nuν o2ϖ OmΩ omω OnΟ onο PiΠ piπ PsΨ psψ RoΡ roρ s2ς SiΣ siσ t2ϑ TaΤ taτ TeΘ teθ tfθ UpΥ upυ XiΞ xiξ ZeΖ
zeζ
"""
HEBREW = """
9+\u05e2 ?+\u05d0 B+\u05d1 C%\u05e5 C+\u05e6 cE\u05b5 D+\u05d3 dq\u05bc G+\u05d2 H+\u05d4 hI\u05b4 hO\u05b9
J+\u05d9 K%\u05da K+\u05db L+\u05dc M%\u05dd M+\u05de N%\u05df N+\u05e0 P%\u05e3 P+\u05e4 pA\u05b7 Q+\u05e7
qA\u05b8 qU\u05bb R+\u05e8 S+\u05e1 sE\u05b6 sU\ufb35 T+\u05ea V+\u05d5 vO\ufb4b W+\u05e9 X+\u05d7 Y+\u05d8
Z+\u05d6
"""
OTHER_SYMBOLS = """
!d¡ "l“ "p″ "r” 'a' 'p′ +-± --– ->→ -m− ..⋯ .3∴ .c· /d∕ :-÷ <-← <<« <=⇐ <>↔ <_≤ =/≠ =3≡ =>⇒ =~≅ >>» >_≥ ?d¿
[f[ ]f] ^#⇑ ^|↑ _#⇓ _u‿ _|↓ an∧ At∀ bs\\ bu• c/¢ c=⊂ cl♣ co© cu¤ dd∂ dg° di♦ e=∈ eq⇔ Er∃ eu€ f5❀ he♥ in∫ Lp£
ni∩ no¬ o+⊕ oc∝ oo∞ or∨ ox⊗ O|∅ pf☞ re® sp♠ SS§ su∑ TM™ tm™ Tt⊥ un_ uu∪ Vr√ xx× Y=¥ |f| ||¶ ~~≈
"""
CHARACTER_BY_TRIGRAPH = {
    entry[:2]: entry[2:].removeprefix("◌")
    for table in (ACCENTED_LETTERS, PHONETIC_SYMBOLS, DIACRITICS, GREEK, HEBREW, OTHER_SYMBOLS)
    for entry in table.split()
}
CHARACTER_BY_TRIGRAPH |= {f"{symbol} ": symbol for symbol in '%#^_$@"'} | {"' ": "’", "` ": "‘", "-h": ""}
TRIGRAPH = re.compile(r"\\(" + "|".join(map(re.escape, CHARACTER_BY_TRIGRAPH)) + ")")


def decode_trigraphs(text: str) -> str:
    """Return `text` as Praat displays it. A backslash that starts no trigraph is kept."""
    return TRIGRAPH.sub(lambda match: CHARACTER_BY_TRIGRAPH[match[1]], text)
