"""The little that recall knows of language. Only the word lists are English and Spanish."""

import re
import unicodedata
from collections.abc import Iterator

_FILLERS = frozenset(
    """
    a about after again all also am an and any anything are as at back be because been before being
    but by can could d did do does doing don earlier exactly for from get go going got had has have
    he her here him his how i if in into is it its just kind know ll long m many me mention
    mentioned mine much my no not now of on once one or our ours out please re recall remember
    remind s said say she should so some sort t tell than thanks that the their them then there
    these they this those to told type up us ve very was we were what when where which who whom
    whose why will with would you your
    al antes como con cual cuales cuando cuanta cuantas cuanto cuantos de del dije dime donde el
    ella en era es esta estoy favor fue hay la las le lo los mi mis nuestra nuestro o para por que
    quien recuerdas se son soy su sus te tengo tiene tu un una y ya yo
    au ce comment dans des du elle est et il je les ma mes mon ou pour quel quelle qui sur une
    das dem den der die ein eine ich ist mein meine meinen und wann wer wie wo
    da do em eu meu minha onde os qual um uma
    """.split()  # noqa: SIM905
)
_SPEAKER = re.compile(r"\b(i|we|yo|me llamo|soy|tengo|je|ich)\b")
_SPEAKERS_OWN = re.compile(r"\b(my|mine|our|mis?|nuestr[oa]s?|mon|ma|mes|mein\w*|meu|minha)\b")
_ASKING = re.compile(r"[?？]|\b(wh(at|en|ere|ich|o|y)|how|cual|cuando|donde|como|quien)\b")
_ABOUT_THE_PAST = re.compile(
    r"\b(earlier|remember|remind|recall|mentioned|you (said|told)|dij(e|iste)|recuerdas)\b|\bme\?"
)
_A_CHANGE = re.compile(
    r"\b(actually|now|no longer|any ?more|instead|chang\w+|moved|switch\w*|updat\w+|correction"
    r"|scratch that|resched\w+|renamed|new|wrong|ahora|ya no|cambi\w+|en realidad|nuev[oa])\b"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n\s*")


def keywords(text: str) -> list[str]:
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text).lower())
    return [word for word in dict.fromkeys(words) if _folded(word) not in _FILLERS]


def sentences(text: str) -> Iterator[str]:
    return filter(None, map(str.strip, _SENTENCE_END.split(text)))


def is_question(sentence: str) -> bool:
    return sentence.endswith(("?", "？"))


def is_personal(text: str) -> bool:
    folded = _folded(text)
    return bool(_SPEAKER.search(folded) or _SPEAKERS_OWN.search(folded))


def points_back(text: str) -> bool:
    """A bare "I" does so only in a question: "say that I will call" tells of something new."""
    folded = _folded(text)
    asks_of_speaker = _SPEAKER.search(folded) and _ASKING.search(folded)
    return bool(asks_of_speaker or _SPEAKERS_OWN.search(folded) or _ABOUT_THE_PAST.search(folded))


def tells_of_a_change(text: str) -> bool:
    return bool(_A_CHANGE.search(_folded(text)))


def _folded(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.lower()))
