"""The little that search knows of language. Ranking works without it; it sharpens the edges."""

import re
import unicodedata

# In a short chat these are as rare as any word, so their frequency cannot rule them out.
_STOP_WORDS = frozenset(
    """
    a about again am an and any are as at be been but by can could d did do does for from had has
    have he her him his how i if in is it its kind ll m many me much my of on or our please re
    remember remind s said say she should so t tell that the their them there these they this to
    told type us ve was we were what when where which who why will with would you your
    como cual cuando cuanto de del donde el en es la las los mi mis que quien se un una y
    什么 哪里 多少 什 么 哪 谁 吗 呢 的 了 是 我
    """.split()  # noqa: SIM905
)
# Han, kana, Thai, Lao, Burmese and Khmer are written without spaces.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]+")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n\s*")
_QUESTION = re.compile(r"[?？]|^\W*(wh(at|en|ere|ich|o|y)|how|tell me|remind)\b")
_FIRST_PERSON = re.compile(
    r"\b(i|we|my|mine|our|yo|mis?|nuestr[oa]s?|je|mon|ma|mes|ich|mein\w*|meu|minha)\b|\bme\?|[我私]"
    r"|\b(earlier|remind|you (said|told|suggested|recommended|mentioned))\b"
)
_CHANGE = re.compile(
    r"\b(actually|no longer|any ?more|instead|changed?|moved|switched|update|correction|raised"
    r"|scratch that|rescheduled|renamed|ya no|cambi\w+|en realidad)\b|\w now\b|改|换"
)


def spaced(text: str) -> str:
    """Where there are no spaces, each character and each pair of them serves as a word."""

    def pairs(run: re.Match[str]) -> str:
        letters = "".join(filter(str.isalnum, run[0]))
        return " ".join(["", *letters, *map(str.__add__, letters, letters[1:]), ""])

    return text if text.isascii() else _UNSPACED.sub(pairs, unicodedata.normalize("NFKC", text))


def keywords(text: str) -> list[str]:
    words = dict.fromkeys(re.findall(r"[^\W_]+", spaced(text).lower()))
    return [word for word in words if _folded(word) not in _STOP_WORDS]


def sentences(text: str) -> list[str]:
    return list(filter(None, map(str.strip, _SENTENCE_END.split(text))))


def asks(sentence: str) -> bool:
    return bool(_QUESTION.search(sentence.lower()))


def only_asks(text: str) -> bool:
    return all(sentence.endswith(("?", "？")) for sentence in sentences(text))


def is_personal(text: str) -> bool:
    return bool(_FIRST_PERSON.search(_folded(text)))


def tells_of_a_change(text: str) -> bool:
    return bool(_CHANGE.search(_folded(text)))


def _folded(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.lower()))
