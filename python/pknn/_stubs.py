"""Makes `__init__.pyi` from the signatures: `python -m pknn._stubs > python/pknn/__init__.pyi`."""

import textwrap

from ._registry import FUNCTIONS, Function

HEAD = """\
# Made by `python -m pknn._stubs`.
from collections.abc import Iterable
from os import PathLike
from typing import Any, Literal

from ._context import BaseContext
from ._inputs import Input
from ._native import Error as Error
from ._result import Result as Result
from ._watch import PknnWarning as PknnWarning

__version__: str

def sql(script: str, /, **named: Any) -> Result: ...
"""


def stub(function: Function, is_method: bool) -> str:
    parameters = ["self"] if is_method else []
    for at, it in enumerate(function.arguments.values()):
        default = "" if it.is_required else " = ..." if it.takes_null else f" = {it.default!r}"
        shown = it.shown_type + " | int" * (it.is_optional_input and at + 1 < function.positional)
        parameters += ["*"] * (at == function.positional) + [f"{it.name}: {shown}{default}"]
    parameters += ["**values: Any"] * ("condition" in function.arguments)
    head = f"def {function.name}({', '.join(parameters)}) -> Result:"
    return f'{head}\n    """{function.summary}"""\n'


def stubs() -> str:
    functions, methods = ("".join(stub(it, own) for it in FUNCTIONS) for own in (False, True))
    return f"{HEAD}{functions}\nclass Context(BaseContext):\n{textwrap.indent(methods, '    ')}"


if __name__ == "__main__":
    print(stubs(), end="")
