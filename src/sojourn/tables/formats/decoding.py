"""Turning a file's bytes into text."""

import codecs
import re
from collections.abc import Iterable, Iterator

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
#: The bytes that such a trace can span, counted from one that is not ASCII.
_CONTEXT = np.arange(-1, 3)


def decode(content: bytes, encoding: str | None) -> str:
    """Return text in the given encoding, or else in UTF-8, UTF-16 or Windows-1252, or refuse it."""
    return b"".join(in_utf8([content], encoding)).decode()


def in_utf8(pieces: Iterable[bytes], encoding: str | None) -> Iterator[bytes]:
    """Yield each piece of a text in UTF-8. One encoding must fit them all."""
    name, decoder = encoding, None
    try:
        for piece in pieces:
            if encoding is None and name != "utf_16" and piece.isascii():
                yield piece
                continue
            name = name or _encoding_of(piece)
            decoder = decoder or codecs.getincrementaldecoder(name)()
            if encoding is None and name == "cp1252":
                _refuse_garbage(piece)
            was_whole = not decoder.getstate()[0]
            text = decoder.decode(piece)
            is_unchanged = name == "utf_8" and was_whole and not decoder.getstate()[0]
            yield (piece if is_unchanged else str.encode(text)).removeprefix(codecs.BOM_UTF8)
        if decoder is not None:
            decoder.decode(b"", final=True)
    except (LookupError, UnicodeError, TypeError) as error:
        if encoding is not None:
            raise InputError(f"it cannot be read in the encoding {encoding!r} ({error}).") from None
        located = (error.object, error.start) if isinstance(error, UnicodeDecodeError) else ()
        raise _unknown_encoding(*located) from None


def _encoding_of(piece: bytes) -> str:
    import charset_normalizer

    # The library's own test of plausibility is made for prose. It refuses tables with a few accents, and
    # takes the UTF-8 of symbols and Greek letters for Windows-1252.
    matches = charset_normalizer.from_bytes(piece, cp_isolation=_ENCODINGS, threshold=np.inf)
    if not matches:
        raise _unknown_encoding()
    return min((match.encoding for match in matches), key=_ENCODINGS.index)


def _refuse_garbage(piece: bytes) -> None:
    codes = np.frombuffer(piece, np.uint8)
    is_near = np.zeros(len(codes), bool)
    is_near[np.clip(np.flatnonzero(codes > 127)[:, None] + _CONTEXT, 0, len(codes) - 1)] = True
    near = np.flatnonzero(is_near)
    if garbage := _GARBAGE.search(codes[near].tobytes()):
        raise _unknown_encoding(piece, near[garbage.start()])


def _unknown_encoding(piece: bytes = b"", at: int = 0) -> InputError:
    start = piece.rfind(b"\n", 0, at) + 1
    line = piece[start : start + 40].partition(b"\n")[0].decode("ascii", "replace").replace("\ufffd", "?")
    shown = f" (see the line that begins {line!r})" if line else ""
    return InputError(
        f"it is not text in just one of UTF-8, UTF-16 and Windows-1252{shown}. Name its encoding with "
        "encoding, such as cp1251 or shift_jis, or save all of it in UTF-8."
    )
