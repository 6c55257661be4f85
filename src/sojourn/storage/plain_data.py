"""Regimes as JSON values and arrays. Only the classes listed in `saved_classes` are written or built."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from sojourn.errors import InputError
from sojourn.storage.saved_classes import SAVED_CLASSES


@cache
def _class_named(name: str) -> Any:
    return resolve_name(f"sojourn.{SAVED_CLASSES[name]}:{name}")


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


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
    name = type(value).__name__
    if name not in SAVED_CLASSES or type(value) is not _class_named(name):
        raise InputError(
            f"This regime holds a {getattr(value, '__name__', name)}, which a data-only file cannot. "
            "Use one of sojourn's own models, or keep the code that fits yours."
        )
    fitted = {}
    if isinstance(value, BaseEstimator):
        settings = value.get_params(deep=False)
        fitted = {key: item for key, item in vars(value).items() if _is_fitted_attribute(key)}
    elif is_dataclass(value):
        settings = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
    else:
        settings = value._asdict()
    return {
        "class": name,
        "settings": {key: to_plain(item, arrays) for key, item in settings.items()},
        "fitted": {key: to_plain(item, arrays) for key, item in fitted.items()},
    }


def from_plain(plain: Any, read_array: Callable[[int], np.ndarray]) -> Any:
    """Undo `to_plain`."""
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
    settings = {key: from_plain(item, read_array) for key, item in plain["settings"].items()}
    value = _class_named(plain["class"])(**settings)
    for key, item in plain["fitted"].items():
        if not _is_fitted_attribute(key):
            raise ValueError(f"{key} is no fitted attribute")
        setattr(value, key, from_plain(item, read_array))
    return value
