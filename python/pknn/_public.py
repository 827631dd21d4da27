"""The package's public names."""

from functools import cache
from typing import Any

from ._context import BaseContext
from ._native import Error
from ._registry import FUNCTIONS, Function, described
from ._result import Result
from ._watch import PknnWarning


class Context(BaseContext):
    __doc__ = BaseContext.__doc__
    __module__ = "pknn"


@cache
def default_context() -> Context:
    return Context()


def sql(script: str, /, **named: Any) -> Result:
    return default_context().sql(script, **named)


def as_method(function: Function) -> Any:
    def method(self: Context, /, *positional: Any, **named: Any) -> Result:
        return self._call(function, function.bind(positional, named))

    return described(method, function, is_method=True)


def as_function(function: Function) -> Any:
    def call(*positional: Any, **named: Any) -> Result:
        return default_context()._call(function, function.bind(positional, named))

    return described(call, function, is_method=False)


@cache
def names() -> dict[str, object]:
    for function in FUNCTIONS:
        setattr(Context, function.name, as_method(function))
    sql.__doc__ = BaseContext.sql.__doc__
    public: list[Any] = [Context, Error, PknnWarning, Result, sql, *map(as_function, FUNCTIONS)]
    by_name: dict[str, object] = {it.__name__: it for it in public}
    return by_name | {"__all__": list(by_name)}
