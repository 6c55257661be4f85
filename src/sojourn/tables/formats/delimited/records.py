"""Where the records of a text end, and how many cells each has.

pandas does not count a row's cells when it is asked for only some columns, so they are counted here. The
characters that matter are marked with a bit for each byte, which takes a fraction of the time of parsing.
"""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sojourn.aliases import Bools, Ints
from sojourn.errors import InputError

#: A bit for each byte of a text, 64 to a word, with the first byte in the lowest bit.
Bits: TypeAlias = NDArray[np.uint64]

_NEWLINE, _RETURN, _QUOTE = b'\n\r"'
_ONE = np.uint64(1)
#: A record that is still open after so many bytes has a stray quotation mark, or is not text.
_LONGEST_RECORD = 2**26
_UNPAIRED = "its quotation marks do not pair up. Close or remove the stray one."


@dataclass(frozen=True)
class Records:
    """Some whole records, each of which ends in a line feed.

    Attributes
    ----------
    text : bytes
        In UTF-8. A quotation mark stands only around a cell, or doubled within one.
    separator : str
    ends, widths, places : ndarray of shape (n_records,)
        The position of each record's last byte, its number of cells, and its number in the file from 1.
    """

    text: bytes
    separator: str
    ends: Ints
    widths: Ints
    places: Ints

    def __len__(self) -> int:
        return len(self.ends)

    @cached_property
    def starts(self) -> Ints:
        """The position of each record's first byte."""
        return np.concatenate([[0], self.ends + 1])[:-1]

    @property
    def codes(self) -> NDArray[np.uint8]:
        """The bytes of the text."""
        return np.frombuffer(self.text, np.uint8)

    def cells(self, rows: Ints | slice) -> Iterator[list[str]]:
        """Yield the cells of some records."""
        spans = zip(self.starts[rows].tolist(), self.ends[rows].tolist(), strict=True)
        return csv.reader((self.text[start:end].decode() for start, end in spans), delimiter=self.separator)

    def __getitem__(self, kept: Bools | slice) -> "Records":
        sizes = self.ends + 1 - self.starts
        if isinstance(kept, slice):
            first = self.starts[kept][:1].sum()
            text = self.text[first : first + sizes[kept].sum()]
        else:
            text = self.codes[np.repeat(kept, sizes)].tobytes()
        return Records(text, self.separator, np.cumsum(sizes[kept]) - 1, self.widths[kept], self.places[kept])

    @staticmethod
    def joined(parts: Sequence["Records"]) -> "Records":
        """Put records one after the other."""
        if len(parts) == 1:
            return parts[0]
        offsets = np.cumsum([0, *(len(part.text) for part in parts)])
        return Records(
            b"".join(part.text for part in parts),
            parts[0].separator,
            np.concatenate([part.ends + offset for part, offset in zip(parts, offsets, strict=False)]),
            np.concatenate([part.widths for part in parts]),
            np.concatenate([part.places for part in parts]),
        )


def with_line_feeds(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the pieces of a text with each kind of line ending as a line feed, and one at the very end."""
    after_return, is_ended = False, True
    for piece in filter(None, pieces):
        if b"\0" in piece:
            raise InputError("it is not text, or not in this encoding. Save it as CSV in UTF-8.")
        text = piece.removeprefix(b"\n") if after_return else piece
        after_return, is_ended = piece.endswith(b"\r"), piece.endswith((b"\n", b"\r"))
        if b"\r" in text:
            codes = np.frombuffer(text, np.uint8)
            if after_return or (codes[np.flatnonzero(codes == _RETURN) + 1] != _NEWLINE).any():
                text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            else:  # the same, twenty times as fast
                text = text.replace(b"\r", b"")
        yield text
    if not is_ended:
        yield b"\n"


def split_records(pieces: Iterable[bytes], separator: str) -> Iterator[Records]:
    """Yield the records that each piece of a text completes."""
    rest, n_before = b"", 0
    for piece in pieces:
        text = rest + piece
        counted = None if separator == " " else _count(text, separator)
        if counted is None:
            text, rest = _rewritten(text, separator)
            counted = _count(text, separator, is_rewritten=True)
            assert counted is not None
        else:
            whole = counted[0][-1] + 1 if len(counted[0]) else 0
            text, rest = text[:whole], text[whole:]
        if len(rest) > _LONGEST_RECORD:
            raise InputError(_UNPAIRED if b'"' in rest else "it has a line that never ends. Save it as CSV.")
        ends, widths = counted
        yield Records(text, separator, ends, widths, np.arange(n_before + 1, n_before + 1 + len(ends)))
        n_before += len(ends)
    if rest:
        raise InputError(_UNPAIRED)


def _count(text: bytes, separator: str, is_rewritten: bool = False) -> tuple[Ints, Ints] | None:
    """Return where each record ends and its number of cells, or None if it takes a parser to tell."""
    codes = np.frombuffer(text, np.uint8)
    separators, ends = _bits(codes, ord(separator)), _bits(codes, _NEWLINE)
    spans_lines = False
    if b'"' in text:
        quotes = _bits(codes, _QUOTE)
        quoted = _odd_so_far(quotes)
        # Within a cell, as in 5" tall, or after a space, a mark does not simply open a quotation.
        if (quotes & quoted & ~_after(separators | ends | quotes)).any():
            return None
        spans_lines = bool((ends & quoted).any())
        separators &= ~quoted
        ends &= ~quoted
    positions, words, before_end = _marked(ends)
    if (
        spans_lines
        and not is_rewritten
        and np.diff([0, *positions, len(text)]).max() > csv.field_size_limit()
    ):
        return None  # a stray mark may have swallowed many rows
    # Count the separators up to the end of each record's last word, less those after the record.
    so_far = np.bitwise_count(separators).cumsum(dtype=np.int32)[words]
    so_far -= np.bitwise_count(separators[words] & ~before_end)
    widths = so_far + np.int64(1)
    widths[1:] -= so_far[:-1]
    return positions, widths


def _bits(codes: NDArray[np.uint8], code: int) -> Bits:
    marks = np.empty(len(codes) // 64 * 64 + 64, bool)
    np.equal(codes, code, out=marks[: len(codes)])
    marks[len(codes) :] = False
    return np.packbits(marks, bitorder="little").view("<u8")


def _marked(bits: Bits) -> tuple[Ints, Ints, Bits]:
    """Return the position of each marked byte, its word, and the bits that come before it in that word."""
    words = (bits != 0).nonzero()[0]
    before = bits[words] - _ONE
    if not (before & bits[words]).any():  # lines of 64 bytes or more have a word each
        return 64 * words + np.bitwise_count(before), words, before
    positions = np.unpackbits(bits.view(np.uint8), bitorder="little").view(bool).nonzero()[0]
    return positions, positions >> 6, (_ONE << (positions & 63).astype(np.uint64)) - _ONE


def _after(bits: Bits) -> Bits:
    """Mark the first byte, and each that follows a marked one."""
    return np.asarray(bits << 1 | np.append(_ONE, bits[:-1] >> 63))


def _odd_so_far(bits: Bits) -> Bits:
    """Mark the bytes up to which an odd number are marked: those within quotation marks."""
    odd = bits.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        odd ^= odd << shift
    odd_before_word = np.bitwise_xor.accumulate(odd[:-1] >> 63)
    odd[1:] ^= -odd_before_word
    return odd


def _rewritten(text: bytes, separator: str) -> tuple[bytes, bytes]:
    """Return the whole records, written again with regular quotation marks and spaces, and what is left."""
    *lines, unfinished = text.split(b"\n")
    # An empty line is a record of its own, unless a quotation is still open.
    decoded = chain((f"{line.decode()}\n" for line in lines), ["\n"])
    reader = csv.reader(decoded, delimiter=separator, skipinitialspace=True)
    regular, n_used = io.StringIO(), 0
    writer = csv.writer(regular, delimiter=separator, lineterminator="\n")
    for record in reader:
        if reader.line_num <= len(lines):
            writer.writerow(record)
            n_used = reader.line_num
    return regular.getvalue().encode(), b"\n".join([*lines[n_used:], unfinished])
