"""A regime as JSON values and arrays, and back.

An object is a record: a tag and named fields. A file is first read into records, which know nothing of
today's classes; those are upgraded to the current format, and only then built.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from sojourn.errors import InputError
from sojourn.storage.regime_format.tags import RENAMED, class_of, tag_of


@dataclass(frozen=True)
class Record:
    """An object as it is stored. A field whose name ends in an underscore was learned, not set."""

    tag: str
    fields: dict[str, Any]


def to_plain(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return a value as JSON data, appending its arrays to `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if type(value) in (tuple, list, range):
        items = [to_plain(item, arrays) for item in value]
        return {"list": items} if isinstance(value, list) else items
    if type(value) is dict:
        return {"pairs": to_plain(tuple(value.items()), arrays)}
    if (tag := tag_of(type(value))) is None:
        raise InputError(
            f"This regime holds a {getattr(value, '__name__', type(value).__name__)}, which a data-only file "
            "cannot. Use one of sojourn's own models, keep the code that fits yours, or register its class."
        )
    stored_as = {attribute: stored for stored, attribute in RENAMED.get(tag, {}).items()}
    stored = {stored_as.get(name, name): item for name, item in _attributes(value).items()}
    return {"tag": tag, "fields": {name: to_plain(item, arrays) for name, item in stored.items()}}


def _attributes(value: Any) -> dict[str, Any]:
    if hasattr(value, "get_params"):
        learned = {name: item for name, item in vars(value).items() if _is_learned(name)}
        return {name: _unfitted(item) for name, item in value.get_params(deep=False).items()} | learned
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value) if field.init}
    return dict(value._asdict())


def _unfitted(setting: Any) -> Any:
    """Drop whatever a model had learned before it was given as a setting: a forest holds its outcomes."""
    if type(setting) in (list, tuple):
        return type(setting)(map(_unfitted, setting))
    if hasattr(setting, "get_params") and tag_of(type(setting)):
        return type(setting)(**setting.get_params(deep=False))
    return setting


def _is_learned(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def from_plain(plain: Any, read_array: Callable[[int], np.ndarray]) -> Any:
    """Undo `to_plain` as far as records, in any format."""
    if isinstance(plain, list):
        return tuple(from_plain(item, read_array) for item in plain)
    if not isinstance(plain, dict):
        return plain
    if "array" in plain:
        return read_array(plain["array"])
    if "list" in plain:
        return list(from_plain(plain["list"], read_array))
    if "pairs" in plain:
        return dict(from_plain(plain["pairs"], read_array))
    if "class" in plain:  # how format 1 spelled a record
        plain = {"tag": plain["class"], "fields": plain["settings"] | plain["fitted"]}
    return Record(
        plain["tag"], {name: from_plain(item, read_array) for name, item in plain["fields"].items()}
    )


def map_records(change: Callable[[Record], Any], value: Any) -> Any:
    """Replace every record in a value, the innermost first."""
    if isinstance(value, Record):
        return change(Record(value.tag, map_records(change, value.fields)))
    if isinstance(value, dict):
        return {key: map_records(change, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(map_records(change, item) for item in value)
    return value


def build(record: Record) -> Any:
    """Return the object for a record of the current format, whose own fields are already built."""
    renamed = RENAMED.get(record.tag, {})
    attributes = {renamed.get(name, name): item for name, item in record.fields.items()}
    value = class_of(record.tag)(**{name: item for name, item in attributes.items() if not _is_learned(name)})
    for name in filter(_is_learned, attributes):
        setattr(value, name, attributes[name])
    return value
