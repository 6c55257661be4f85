"""scikit-learn's conventions for an estimator's settings, without the second that importing it takes."""

import inspect
from typing import Any, Self

from sojourn.errors import InputError


class Estimator:
    """Keeps its constructor's arguments under their names, so that `sklearn.base.clone` can copy it."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings.

        Parameters
        ----------
        deep : bool
            Include those of a setting that is itself an estimator, as `model__n_estimators`.

        Returns
        -------
        dict
        """
        settings = {name: getattr(self, name) for name in self._defaults()}
        for name, value in list(settings.items()) if deep else ():
            if hasattr(value, "get_params") and not isinstance(value, type):
                settings |= {f"{name}__{inner}": each for inner, each in value.get_params().items()}
        return settings

    def set_params(self, **settings: Any) -> Self:
        """Change some settings.

        Parameters
        ----------
        **settings
            By the names that `get_params` gives.

        Returns
        -------
        self
        """
        known = self.get_params(deep=False)
        for key in sorted(settings, key=lambda key: "__" in key):  # a new model comes before its own settings
            name, _, inner = key.partition("__")
            if name not in known:
                raise InputError(f"Invalid parameter {name!r}: {type(self).__name__} has {', '.join(known)}.")
            if inner:
                getattr(self, name).set_params(**{inner: settings[key]})
            else:
                setattr(self, name, settings[key])
        return self

    def __repr__(self) -> str:
        defaults = self._defaults()
        shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        changed = [f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name])]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.base import BaseEstimator

        return BaseEstimator().__sklearn_tags__()

    def _defaults(self) -> dict[str, Any]:
        arguments = sorted(inspect.signature(type(self)).parameters.items())
        return {name: each.default for name, each in arguments if each.kind != each.VAR_KEYWORD}
