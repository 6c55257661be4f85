"""Numbers and missing values as people write them."""

import re
from collections.abc import Iterable, Set

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Bools, Floats

#: Spellings of a missing value, in lower case.
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "nat", "null", "#null!", "(null)", "\\n"}
    | {"missing", "(blank)", ".", "..", "-", "--", "---", "–", "—", "?"}
)
#: Missing among numbers and dates, but a name among other names.
UNKNOWN = frozenset(
    {"unknown", "unk", "not known", "don't know", "refused", "no answer", "not applicable"}
    | {"not available", "not recorded", "not reported", "not done", "not measured", "not assessed"}
    | {"do not know", "declined", "not answered", "not asked", "not stated", "not evaluable", "no data"}
    | {"unbekannt", "keine angabe", "weiß nicht", "inconnu", "ne sait pas", "non renseigné", "desconocido"}
    | {"no sabe", "sconosciuto", "desconhecido", "onbekend"}
)
#: What a spreadsheet shows for a formula that failed. #N/A is its missing value.
FAILED_FORMULAS = frozenset({"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!"})

_ANY_MISSING = MISSING | UNKNOWN | {"none", "nil"}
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
#: A measurement is seldom this many times as large as all the others that have decimals.
_FAR_ABOVE = 5
SINGLE_BITS, NEARLY_SINGLE_BITS = 24, 20
#: So many cells settle most questions about a long column.
_FIRST_LOOK = 16


def is_missing(text: str) -> bool:
    """Say whether text stands for no value where a number or a date belongs."""
    return text.lower() in _ANY_MISSING


def missing(texts: list[str], spellings: Set[str] = _ANY_MISSING) -> Bools:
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


def likely_thousands(texts: list[str]) -> bool:
    """Say whether cells such as 2.101 sit better among the whole numbers beside them as thousands."""
    marked = [text for text in texts if EITHER_WAY.fullmatch(text)]
    whole = [int(text) for text in texts if text.isascii() and text.isdigit() and len(text) < 20]
    if not whole or max(whole) >= 1000:
        return False
    # No program writes 1.250 beside 975: it pads both with decimals, or neither.
    padded = any(text.endswith("0") for text in marked)
    return padded or max(whole) > _FAR_ABOVE * max(abs(float(text.replace(",", "."))) for text in marked)


def widened(values: ArrayLike) -> Floats:
    """Return double-precision numbers, in which a single-precision 0.3 is 0.3 and not 0.30000001."""
    given = np.asarray(values)
    numbers = np.asarray(values, np.float64)
    if given.dtype not in (np.float32, np.float16):
        return numbers
    with np.errstate(invalid="ignore"):
        return shortest_decimals(numbers, np.abs(np.spacing(given)).astype(np.float64) / 2)


def need_more_bits(numbers: Floats, n_bits: int) -> Bools:
    """Mark the numbers that have more significant bits than this."""
    scaled = np.frexp(numbers)[0] * 2.0**n_bits
    return np.asarray(scaled > np.floor(scaled))


def fit_single(numbers: Floats) -> bool:
    """Say whether single precision holds all these doubles exactly."""
    return not any(need_more_bits(part, SINGLE_BITS).any() for part in (numbers[:_FIRST_LOOK], numbers))


def was_single(numbers: Floats) -> bool:
    """Say whether doubles were once single precision: all fit it, and some fraction nearly fills it."""
    nearly_full = need_more_bits(numbers, NEARLY_SINGLE_BITS) & (numbers > np.floor(numbers))
    return bool(nearly_full.any() and fit_single(numbers) and np.nanmax(np.abs(numbers)) < 1e38)


def shortest_decimals(numbers: Floats, error: Floats) -> Floats:
    """Return for each fraction the decimal with the fewest digits that lies within its error."""
    shortest, error = numbers.flatten(), np.ravel(error)
    pending = np.flatnonzero(np.isfinite(shortest) & (shortest != np.floor(shortest)))
    for digits in range(3, 16):
        exact = shortest[pending]
        scale = 10.0 ** np.maximum(digits - 1 - np.floor(np.log10(np.abs(exact))), 0)
        rounded = np.round(exact * scale) / scale
        near = np.abs(rounded - exact) < error[pending]
        shortest[pending[near]] = rounded[near]
        pending = pending[~near]
    return shortest.reshape(numbers.shape)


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
