"""Turning a file's bytes into text."""

import re

import charset_normalizer
import numpy as np

from sojourn.errors import InputError

#: In order of preference: bytes that are valid UTF-8 are next to never meant as anything else.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
#: Windows-1252 decodes almost any bytes. These are the traces of text that was not written in it.
_GARBAGE = re.compile(
    rb"""
    [\xc2-\xc5\xce-\xd1][\x80-\xbf]                   # UTF-8, beside a stray byte
    | \xe1[\xb8-\xbf][\x80-\xbf] | [\xe2-\xef][\x80-\x9f\xa1-\xbf]{2}
    | [\xc0-\xff]{3}                                  # a word in another alphabet
    | (?<![A-Za-z])[\xc0-\xff]{2}(?![A-Za-z])
    | [\x81-\x9f\xa1-\xff]{4} | [\x83\x88\x98]        # or in an East Asian script
    | [A-Za-z][\x82\x8e\x9f\xa3-\xa8\xaf]             # a sign in place of a letter
    | [\x82\xa3\xa5\xaf\xb3\xb9\xbe][a-z\xe0-\xff]{2}
    """,
    re.VERBOSE,
)


def decode(content: bytes, encoding: str | None) -> str:
    """Return text in the given encoding, or else in UTF-8, UTF-16 or Windows-1252, or refuse it."""
    if encoding is not None:
        try:
            return content.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise InputError(f"it cannot be read in the encoding {encoding!r} ({error}).") from None
    # The library's own test of plausibility is made for prose. It refuses tables with a few accents, and
    # takes the UTF-8 of symbols and Greek letters for Windows-1252.
    matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=np.inf)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    garbage = _GARBAGE.search(content) if match is not None and match.encoding == "cp1252" else None
    if match is None or garbage:
        line = " (see line {})".format(content.count(b"\n", 0, garbage.start()) + 1) if garbage else ""
        raise InputError(
            f"it is not text in just one of UTF-8, UTF-16 and Windows-1252{line}. Name its encoding with "
            "encoding, such as cp1251 or shift_jis, or save all of it in UTF-8."
        )
    return str(match)
