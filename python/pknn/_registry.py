"""The SQL functions' signatures, as Python's."""

import inspect
import textwrap
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

from . import _native
from ._values import constant

# A module's function cannot well share its name.
RENAMED = {"pknn": "knn", "pknn_join": "knn_join"}


@dataclass(frozen=True)
class Argument:
    name: str
    meaning: str
    annotation: str
    is_required: bool
    default: object

    @property
    def takes_null(self) -> bool:
        """Whether None is SQL's NULL, and so differs from leaving it out."""
        return self.name in ("id", "base_id")

    @property
    def is_optional_input(self) -> bool:
        return self.annotation == "Input" and not self.is_required

    @property
    def shown_default(self) -> object:
        if self.is_required:
            return inspect.Parameter.empty
        return ... if self.takes_null else self.default

    @property
    def shown_type(self) -> str:
        return self.annotation.replace("Condition", "str") + (
            "" if self.is_required or self.default is not None else " | None"
        )


@dataclass(frozen=True)
class Function:
    sql_name: str
    summary: str
    positional: int
    arguments: dict[str, Argument]

    @property
    def name(self) -> str:
        return RENAMED.get(self.sql_name, self.sql_name)

    @cached_property
    def signature(self) -> inspect.Signature:
        kinds = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
        own = [
            inspect.Parameter(it.name, kinds[at >= self.positional], default=it.shown_default)
            for at, it in enumerate(self.arguments.values())
        ]
        values = inspect.Parameter("values", inspect.Parameter.VAR_KEYWORD)
        return inspect.Signature(own + [values] * ("condition" in self.arguments))

    @property
    def doc(self) -> str:
        lines = [self.summary, "", "Parameters", "----------"]
        for it in self.arguments.values():
            meaning = it.meaning.replace(" => ", "=").replace("NULL numbers", "None numbers")
            lines += [
                f"{it.name} : {it.shown_type}",
                *(f"    {line}" for line in textwrap.wrap(meaning, 88)),
            ]
        if "condition" in self.arguments:
            lines += [
                "**values",
                "    Fill each $name in the condition, and never become SQL text.",
            ]
        return "\n".join(lines if self.arguments else lines[:1])

    def _past_optional_input(
        self, positional: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """An input that may be left out gives its position to the number that follows it."""
        if 0 < len(positional) < self.positional and isinstance(positional[-1], Integral):
            skipped, following = list(self.arguments.values())[len(positional) - 1 :][:2]
            if skipped.is_optional_input and following.name not in named:
                return positional[:-1], {following.name: positional[-1], **named}
        return positional, named

    def bind(self, positional: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        """The arguments that are given."""
        positional, named = self._past_optional_input(positional, named)
        try:
            given = self.signature.bind(*positional, **named).arguments
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None
        values, text = given.pop("values", {}), given.get("condition")
        wanted = _native.placeholders(text) if isinstance(text, str) else []
        if unknown := [name for name in values if name not in wanted]:
            raise TypeError(f"{self.name}(): got an unexpected keyword argument {unknown[0]!r}")
        if text is not None:
            if not isinstance(text, str):
                raise TypeError(
                    f"{self.name}(): condition must be SQL text, such as 'neighbor_label <> label'"
                )
            known = given | values
            given["condition"] = text, {it: constant(known[it], it) for it in wanted if it in known}
        return {
            name: value
            for name, value in given.items()
            if value is not ... and (value is not None or self.arguments[name].takes_null)
        }


FUNCTIONS = [
    Function(
        it["name"],
        it["summary"],
        it["positional"],
        {a["name"]: Argument(**a) for a in it["arguments"]},
    )
    for it in _native.signatures()
]


def described(call: Any, function: Function, is_method: bool) -> Any:
    own = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)] if is_method else []
    call.__signature__ = inspect.Signature([*own, *function.signature.parameters.values()])
    call.__name__, call.__module__, call.__doc__ = function.name, "pknn", function.doc
    call.__qualname__ = f"Context.{function.name}" if is_method else function.name
    return call
