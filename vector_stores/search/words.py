"""The terms of one word, by its script."""

import functools
import threading
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex
import Stemmer

LONGEST_TERM = 64
EXTRA = 0.3  # the weight of a term that only widens or sharpens a match

_UNSPACED = r"[\p{Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}]"
_CLUSTERED = r"[[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]--\d]"
_SIGN = r"[\p{L}\p{M}\p{N}]"
_PART = rf"(?:[[{_SIGN}\p{{Cf}}]--{_UNSPACED}--{_CLUSTERED}--\u200b]|(?<=\d)[.,](?=\d))+"
WORD = regex.compile(
    rf"(?V1)(?P<unspaced>[{_SIGN}&&{_UNSPACED}]+)|(?P<clustered>[{_SIGN}&&{_CLUSTERED}]+)"
    rf"|(?P<word>{_PART}(?:(?:_+|[-\u2010\u2011]){_PART})*(?:(?<=\b\pL)(?:\+\+|#))?)"
    r"(?:['’](?i:s|t|ll|re|ve)\b)?"
)
_JOINT = regex.compile(r"[-_\u2010\u2011]+")
_HUMP = regex.compile(
    r"(?<=\p{Ll}{2})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})|(?<=\pL)(?=\d)|(?<=\d)(?=\pL)"
)
_NOISE = regex.compile(r"\p{Cf}|,(?=\d{3}(?!\d))")  # soft hyphens, thousands separators
# In other scripts a mark is a letter in its own right, but for Russian stress and the Hindi nukta.
_ACCENTS = regex.compile(
    r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}е])\p{Mn}+|(?<=[аиоуыэюя])[\u0300\u0301]|\u093c"
)
# Hindi writes a nasal in three ways: हिन्दी is हिंदी, and पाँच is पांच.
_NASAL = regex.compile(r"\u0901|[ङञणन]\u094d(?=[क-घच-झट-ढत-ध])|म\u094d(?=[प-भ])")
_TURKISH_PLURAL = regex.compile(r"(?<=..)l[ae]r.*")
_TURKISH_ROOT = 5  # letters
_PLAIN = str.maketrans(
    {"ı": "i", "ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ی": "ي", "ک": "ك", "ـ": None}
)
_SCRIPTS = regex.compile(
    r"(?P<english>[\p{Latin}\p{N}\P{L}])|(?P<russian>\p{Cyrillic})|(?P<greek>\p{Greek})"
    r"|(?P<arabic>\p{Arabic})|(?P<hindi>\p{Devanagari})|(?P<tamil>\p{Tamil})"
    r"|(?P<armenian>\p{Armenian})"
)
_DIGIT = regex.compile(r"(?V1)[\d--0-9]")
_SYMBOL = regex.compile(r"\p{So}")
_CLUSTER = regex.compile(r".\p{M}{0,3}")

_stemming = threading.Lock()  # a stemmer keeps state


class Term(NamedTuple):
    text: str  # or several of one weight, between spaces
    weight: float = 1.0
    # A store that lacks an optional term is no worse a match for that.
    optional: bool = False


def terms(match: regex.Match[str]) -> Iterator[Term]:
    """For a match of WORD in normalised text."""
    if word := match["word"]:
        yield from _compound(word if word.isalnum() else _NOISE.sub("", word))
    elif run := match["unspaced"]:
        yield Term(" ".join(run), 0.5)
        yield Term(_grams(run, 2), 1.0, True)
    else:
        clusters = _CLUSTER.findall(match[0])
        yield Term(" ".join(clusters), 0.1)
        yield Term(_grams(clusters, 2), 0.5, True)
        yield Term(_grams(clusters, 3), 0.5, True)


def normalise(text: str) -> str:
    # NFKC alone would spell out a sign such as ™ and glue it to the word before.
    return text if text.isascii() else unicodedata.normalize("NFKC", _SYMBOL.sub(" ", text))


def english_stem(word: str) -> str:
    return _stem(word[:LONGEST_TERM], "english")


def foreign_term(word: str, language: str) -> str:
    """A lower-case word's stem in a Latin-script language, kept apart from English stems."""
    if language == "vietnamese":
        root = word  # it does not inflect, and its accents tell words apart
    elif language == "turkish":
        root = _turkish_root(word)
    else:
        root = _fold(_stem(word, language))
    return marker(language) + root[:LONGEST_TERM]


def _turkish_root(word: str) -> str:
    """The stemmer alone parts a word from its own forms: izin gives iz, but izinler gives izin."""
    stem = _stem(word, "turkish") if len(word) > _TURKISH_ROOT else word
    root = _TURKISH_PLURAL.sub("", _fold(stem))[:_TURKISH_ROOT]
    return root[:-1] + root[-1:].strip("aeiou") if len(root) == _TURKISH_ROOT else root  # ofise


def marker(language: str) -> str:
    return f"{language[:3]}:"


def _grams(signs: Sequence[str], size: int) -> str:
    shifted = (signs[start:] for start in range(size))
    return " ".join(map("".join, zip(*shifted, strict=False)))


def _compound(word: str) -> Iterator[Term]:
    """An identifier is found whole, and by its parts."""
    parts = [part for part in _JOINT.split(word) if part]
    share = 1.0
    if len(parts) > 1:
        whole = _fold("_".join(parts).casefold())[:LONGEST_TERM]
        if "_" in word or not "".join(parts).isalpha():
            yield Term(whole, 1.0, "_" not in word)
            share = EXTRA if "_" in word else 1 / len(parts)
        else:
            yield Term(english_stem(whole.replace("_", "")), EXTRA, True)
    for part in parts:
        for text, weight, optional in _inflected(part.casefold()):
            yield Term(text, weight * share, optional)
        humps = _HUMP.split(part[:LONGEST_TERM])
        if 1 < len(humps) <= 6:  # more than that is a hash
            for hump in humps:
                yield Term(next(_inflected(hump.casefold())).text, EXTRA, True)


def _inflected(word: str) -> Iterator[Term]:
    plain = _fold(word[:LONGEST_TERM]) or word[:LONGEST_TERM]
    script = _SCRIPTS.match(plain)
    language = script and script.lastgroup
    if language == "english":
        yield Term(_stem(plain, language))
    elif language:
        yield Term(_stem(plain, language))
        yield Term(f"={plain}", EXTRA, True)  # these stemmers cut deep
    else:
        yield Term(plain)
        yield Term(_grams(plain, 3), EXTRA, True)


def _fold(word: str) -> str:
    if word.isascii():
        return word
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", word)).translate(_PLAIN)
    return _DIGIT.sub(_plain_digit, unicodedata.normalize("NFC", _NASAL.sub("\u0902", bare)))


def _plain_digit(digit: regex.Match[str]) -> str:
    # `regex` may know a newer Unicode than Python does.
    return str(unicodedata.decimal(digit[0], digit[0]))


@functools.cache
def _stemmer(language: str) -> Stemmer.Stemmer:
    return Stemmer.Stemmer(language, 0)


def _stem(word: str, language: str) -> str:
    with _stemming:
        return _stemmer(language).stemWord(word) or word
