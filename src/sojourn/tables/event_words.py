"""What the name of a flag, or the label of its code, says about who had the event."""

import re

_CENSORING = re.compile(r"cnsr|[cz]ensor|[cz]ensur|zensier|(?<![a-z])(?:os|pfs|dfs|efs|rfs)?cens(?!us)")
_NO_EVENT = re.compile(
    r"\b(?:alive|living|survived|surviving|survivor|ongoing|at risk|\w+ free|eventfree|nonevent|isalive"
    r"|lebt|lebend\w*|vivante?|viv[oa]|levend)\b"
)
_EVENT = re.compile(
    r"\b(?:dead|died|death|deceased|event|fail\w*|relaps\w*|recurr\w*|progress\w*"
    r"|tot|verstorben|décédée?|décès|mort[eo]?|muert[eoa]|fallecid[oa]|overleden)\b"
)
_COMPETING = re.compile(
    r"\b(?:dead|died|death|deceased|tot|verstorben|décédée?|décès|mort[eo]?|muert[eoa]|overleden"
    r"|relapsed?|recurrence|progressed|progression|transplant(?:ed|ation)?)\b"
)
_NEGATION = re.compile(r"^(?:no|not|non|none|never|without|did not)\b|\b(?:not |non ?|un)(?=censor)")
AFFIRMING = ("yes", "y", "true", "ja", "oui", "si", "sí", "sim")
DENYING = ("no", "n", "false", "nein", "non", "nee", "não")
#: A legend within a name or a description: "1=dead, 0=alive", "0 if censored" or "dead=1".
_LEGENDS = (
    re.compile(r"\b(?P<code>[01])\s*(?:[=:-]|if\b)\s*(?P<label>[^\W\d][^\d,;()]*)"),
    re.compile(r"(?P<label>[^\W\d][^\d,;:()=]*)=\s*(?P<code>[01])\b"),
)


def direction_of(name: str) -> int:
    """Return -1 if a flag of this name is set for those without the event, 1 if for those with it, else 0."""
    words = _words(name)
    if _CENSORING.search(words):
        return 1 if re.search(r"\b(?:not |non ?|un)censor", words) else -1
    # "Disease free survival" names an endpoint, and "discharged alive" an event.
    if _NO_EVENT.search(words) and not re.search("survival|discharg|born|birth|dono| or ", words):
        return -1 if words.endswith(" free") or not _EVENT.search(words) else 0
    if _EVENT.search(words):
        return -1 if _NEGATION.match(words) else 1
    return 0


def sense_of(label: str) -> int:
    """Return 1 if a code's label speaks of the event, -1 if of its absence, and 0 if of neither."""
    words = _words(label)
    if words in (*AFFIRMING, *DENYING):
        return 1 if words in AFFIRMING else -1
    absent = bool(_NO_EVENT.search(words) or _CENSORING.search(words))
    if _NEGATION.search(words):
        denies_absence = re.match(r"(?:not |non ?|un)(?:alive|living|surviv|censor)", words)
        return 1 if denies_absence else -1
    return -1 if absent else 1 if _EVENT.search(words) else 0


def names_competing_event(label: str) -> bool:
    """Say whether a code's label speaks of death, relapse or the like, which is never mere censoring."""
    return sense_of(label) >= 0 and bool(_COMPETING.search(_words(label)))


def _words(text: str) -> str:
    """Return the words of text such as isCensored or OS_CNSR2, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return " ".join(re.findall(r"[^\W\d_]+", spaced.casefold()))


def legend_in(text: str) -> dict[str, str]:
    """Return what a name or a description says that 0 and 1 mean."""
    legends = ({found["code"]: found["label"].strip() for found in form.finditer(text)} for form in _LEGENDS)
    return max(legends, key=len)
