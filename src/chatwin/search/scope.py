"""Whether a message is about all of a text, or is a question that a few passages can answer.

Two signs decide it. A *survey* names work on a whole text: a summary, a list of every item, a
count. A *topic* is any word that is left once the general ones are gone, and that a search could
look for: "What went wrong?" has none. The lists cover English, Spanish, German, French and
Chinese. In other languages, a question mark means a question.
"""

import re
import unicodedata

_LONGEST = 300  # characters that are looked at, from each end of a message
_BRIEF = 3  # topic words; a survey with more of them has a subject of its own


def _any_of(words: str, chinese: str) -> str:
    """A pattern, compiled on first use. In `words`, `_` is a space and `*` is any ending."""
    spaced = "|".join(words.split()).replace("_", " ").replace("*", r"\w*")
    return rf"\b(?:{spaced})\b|{'|'.join(chinese.split())}"


_SUMMARY = _any_of(
    """summar* sum_(it_|this_)?up recap* overview outline gist tl_?dr takeaways
    (main|key|important)_(point|idea|theme|topic|finding|argument|event)s?
    resum(e|ir|en|ez|er|elo|eme|id) (puntos|ideas|temas|points|idees)_(principa*|cla?[ev]*)
    zusammenfass* fass*_.{0,60}zusammen uberblick kernaussage* hauptpunkte synthe(se|tise*)""",
    "总结 概括 摘要 概述 归纳 要点 大意 主要内容",
)
_EVERY = _any_of(
    """(list|find|extract|remind|tell|name|give|show|collect|count|are|were)_(me_|out_)?(of_)?(all|every*|each)
    anywhere are_there_any ^(what|who)_are_the_*s(?=_[?]) (what|which)_*s_does_(it|this)
    how_(many_times|often) (are|get)_(mentioned|named|cited|covered|discussed|listed)
    (lista|enumera|extrae|dame|busca|son)*_(tod[oa]s?|cada) cuantas_veces se_mencionan
    (liste|nenne|finde|zeig|zahl|sind)*_(sie_|mir_)?(alle*|jede*) wie_oft werden_.{0,30}erwahnt
    (liste|enumere|donne|trouve|extrai|sont)*_(moi_|de_)?(tou[st]*|chaque) combien_de_fois
    sont_(mentionne|cite)*""",
    "(列出|列举|找出|提取).{0,8}(所有|全部|每) 多少次 几次 提到了?哪些",
)
_DOCUMENT = _any_of(
    """(the|this|these|that|my|entire|whole)_(doc|document|file|pdf|text|log|diff)s?
    (the|this|entire|whole)_(report|paper|book|manual|article|contract)
    (whole|entire)_thing all_of_it documentos? archivos? (el|este|del)_(texto|informe)
    dokument* datei* (den|dem|diesen|ganzen)_(text|bericht) documents? fichiers?
    (le|ce|du)_(texte|rapport)""",
    "文档 文件 文章 全文 日志",
)
_CHAT = _any_of(
    """(our|this|the|whole|entire)_(chat|conversation|discussion)(?!_between) recap$
    (?<!you_)so_far
    we_(ve_|have_)?(discuss|decid|talk|agree|cover|said|plan|settl)* i_(ve_|have_)?told_you
    (nuestra|esta|la)_(conversacion|charla) hemos_(hablado|decidido|acordado) hasta_ahora
    (hablamos|decidimos|acordamos) (unser|dies|das)*_(gesprach*|unterhaltung|chat*) bisher*
    wir_(alles_|bisher_)?(besprochen|beschlossen|entschieden|gesprochen|vereinbart)
    (notre|cette|la)_(conversation|discussion) jusqu_ici
    (nous_avons|avons_nous|on_a)_(decide|discute|parle|dit|convenu)""",
    """(我们|这次|这段|整个|以上|刚才)的?(对话|聊天|讨论|谈话)
    我们(到目前为止|都|已经)?(决定|讨论|聊|谈) 到目前为止""",
)
_ASKS = _any_of(
    """wh(at|en|ere|ich|om?|ose|y) how ^(explain|define|describe|tell_me|look_up|name)
    ^(que|cual*|cuan*|donde|quien*|como|explica*) ^(was|wer|wann|wo|wie|warum|welche*|erklar*)
    ^(qui|quel*|quand|ou|comment|combien|pourquoi|explique*)""",
    "[?؟] 什么 哪 谁 多少 几 吗 如何 怎 为何",
)
_THIS = _any_of("this these est[aeo]s? dies* ce cet* ceci", "这")
_POLITE = _any_of(
    "(can|could|would|will)_you puedes podrias kannst_du konnen_sie (peux|pourrais)_tu pouvez_vous",
    "你能 能不能 能否",
)
_GENERAL = _any_of(
    """a about all an and any* are as at be been brief* can could did do does else every* explain
    for from give go going had has have he here how i in into is it its just me my now of on or our
    please quick* s say* she short* should so some* tell that the there these they thing* this to
    up us ve was we were what which who why with would you your describe list make write
    bad bugs? correct errors? fail* good happen* important improve* interesting issues? look* mean*
    missing mistakes? ok odd opinion problems? mention* appear* purpose risks? safe stands? out
    think tone topics? typos? unusual went wrong changed?s? main overall conclu* caused? crash*
    broke sense know before
    al algo algun* con cual* de del dice el en es esta este esto favor ha hay haz* la las lo los
    por que se sobre son te todo trata un una va y bien errore?s? fall* mal opinas parece paso
    pasado problemas? salio
    bitte das dem den der die dies* du ein* es geht gib* haben hier im ist mir sind um und was
    alles davon daruber denkst fehler haltst passiert probleme? schief* gelaufen lief steht worum
    ce ceci cela d des est et fais il l le les moi parle qu qui quel* quoi t tout tu agit ca
    cloche erreurs? passe penses? problemes? tourne""",
    """这[个是篇份段些]? 那 的 了 是 有 没 吗 呢 请 你 我 们 帮 把 一下
    什么 哪[里些]? 怎么样? 里 中 都
    讲 说 关于 内容 主要 问题 错误? 出 发生 觉得 为 所有 事情?""",
)


def asks_about_all(text: str, *, in_doubt: bool = True) -> bool:
    """For a message about documents: must all of them be read, or will a search do?

    Pass `in_doubt=False` if the documents came earlier, and the message may not concern them.
    """
    words = folded(text)
    is_survey = _has(_SUMMARY, words) or _has(_EVERY, words)
    if _has(_POLITE, words):  # "Can you translate it?" asks no question
        words = re.sub("[?吗]", "", words)
    # In "Is this a good paper?", the one topic only names the document.
    is_pointed = _has(_ASKS, words) and len(topics(text)) > _has(_THIS, words)
    if in_doubt:
        return is_survey or not is_pointed
    if _brings_its_own_text(text):
        return False
    if _has(_DOCUMENT, words):
        return (is_survey or not is_pointed) and len(topics(text)) <= 2 * _BRIEF
    if _has(_SUMMARY, words):  # "summarise that" is about the last reply
        return is_brief(text) and not re.search(r"\b(that|your)\b", words)
    return is_survey and is_brief(text)


def is_bare_request(text: str) -> bool:
    return len(text) <= _LONGEST and not _brings_its_own_text(text)


def is_brief(text: str) -> bool:
    return len(topics(text)) <= _BRIEF


def asks_about_chat(text: str) -> bool:
    """Whether a message asks about all of the chat. It must say so."""
    if not (is_bare_request(text) and _has(_CHAT, words := folded(text))):
        return False
    is_vague_question = _has(_ASKS, words) and not topics(text)
    return is_vague_question or _has(_SUMMARY, words) or _has(_EVERY, words)


def topics(text: str) -> list[str]:
    """The words that a search could go by, folded. Two Chinese characters count as one."""
    words = folded(text)
    for pattern in (_CHAT, _DOCUMENT, _SUMMARY, _EVERY, _GENERAL):
        words = re.sub(pattern, " ", words)
    return re.findall(r"[一-鿿]{1,2}|\w+", words)


def _brings_its_own_text(text: str) -> bool:
    return _has(r"(?s)(:\s|：|\n).{40}", text[:_LONGEST].strip())


def _has(pattern: str, words: str) -> bool:
    return bool(re.search(pattern, words))


def folded(text: str) -> str:
    """Words in lower case and without accents, and question marks."""
    ends = text if len(text) <= 2 * _LONGEST else f"{text[:_LONGEST]} {text[-_LONGEST:]}"
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", ends.casefold()))
    return " ".join(re.findall(r"\w+|[?؟]", plain))
