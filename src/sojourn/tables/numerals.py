"""Numbers and missing values as people write them."""

import re
from collections.abc import Iterable

import numpy as np

from sojourn.aliases import Bools, Floats

#: Spellings of a missing value, in lower case.
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "nat", "null", "#null!", "(null)", "\\n"}
    | {"missing", "(blank)", ".", "..", "-", "--", "---", "–", "—", "?"}
)
#: Missing among numbers and dates, but a name among other names.
NOTHING = frozenset(
    {"none", "nil", "unknown", "unk", "not known", "don't know", "refused", "no answer", "not applicable"}
    | {"not available", "not recorded", "not reported", "not done", "not measured", "not assessed"}
)
#: What a spreadsheet shows for a formula that failed. #N/A is its missing value.
FAILED_FORMULAS = frozenset({"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!"})

_ANY_MISSING = MISSING | NOTHING
_TIDY = str.maketrans("−–－．０１２３４５６７８９\u00a0\u202f\u2009’'", "---.0123456789     ")
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9][0-9]{{0,2}}(?:[{group} ][0-9]{{3}})+|[0-9]+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
        r"(?:[eE][+-]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}
_WORDS = {"true": 1.0, "false": 0.0, "inf": np.inf, "-inf": -np.inf, "infinity": np.inf, "-infinity": -np.inf}
#: Text such as 1.234 or 1,234, whose mark may be either a decimal mark or a separator of thousands.
EITHER_WAY = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def is_missing(text: str) -> bool:
    """Say whether text stands for no value where a number or a date belongs."""
    return text.lower() in _ANY_MISSING


def missing(texts: list[str], spellings: frozenset[str] = _ANY_MISSING) -> Bools:
    """Mark the texts that stand for no value; by default, as in a column of numbers or dates."""
    return np.fromiter(map(spellings.__contains__, map(str.lower, texts)), bool, len(texts))


def read_number(text: str, mark: str) -> float:
    """Return the number written with this decimal mark, or NaN."""
    text = text.translate(_TIDY)
    if not _FORMS[mark].fullmatch(text):
        return _WORDS.get(text.lower(), np.nan)
    return float(text.replace(" ", "").replace("," if mark == "." else ".", "").replace(",", "."))


def is_number(text: str) -> bool:
    """Say whether text is a number under either decimal mark."""
    return any(form.fullmatch(text.translate(_TIDY)) for form in _FORMS.values())


def read_numbers(texts: list[str], mark: str) -> Floats:
    """Return the numbers written with this decimal mark, and NaN for any other text."""
    joined = "\n".join(texts)
    if not re.search(rf"[^0-9{mark}eE+\n-]", joined) and joined.count("\n") == len(texts) - 1:
        try:
            return np.array(texts if mark == "." else joined.replace(",", ".").split("\n"), object).astype(
                float
            )
        except ValueError:
            pass
    return np.array([read_number(text, mark) for text in texts], float)


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """Return the decimal marks that these cells show beyond doubt."""
    marks = set()
    for text in texts:
        if "." not in text and "," not in text:
            continue
        fitting = [mark for mark, form in _FORMS.items() if form.fullmatch(text.translate(_TIDY))]
        if len(fitting) == 1:
            marks.add(fitting[0])
    return marks
