"""Turns a call or a script, with its inputs, into a result."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from . import _native
from ._inputs import Input, Table, in_memory, streamed
from ._native import POSITION, Error
from ._registry import Function
from ._result import Join, Order, Result
from ._values import constant
from ._watch import Watch

Path = str | os.PathLike[str]
# The arguments that name columns, which in pandas may be numbers.
NAMING = (
    "target",
    "cluster",
    "weight",
    "categorical",
    "features",
    "base_features",
    "id",
    "base_id",
    "keep",
    "partition_by",
    "prefer",
    "block_by",
    "text",
)


@dataclass(frozen=True)
class Source:
    rows: _native.Frame
    # The table whose positions its rows have, if they are in memory.
    origin: Table | None = None
    # Whether it has all that table's rows and columns.
    is_whole: bool = False
    can_rerun: bool = True


def is_numbered(rows: _native.Frame, given: dict[str, Any]) -> bool:
    return not ({"id", "base_id"} & set(given)) and "id" not in map(str.lower, rows.columns)


class BaseContext:
    """A session with its own limits, tables and settings. It has every function as a method.

    Its arguments mean what the command's flags of the same names do. `memory_limit` is bytes, or a
    text such as "2G". `progress=False` hides the progress of long calls.
    """

    def __init__(
        self,
        threads: int | None = None,
        memory_limit: int | str | None = None,
        workers: Sequence[str] = (),
        *,
        temp_dir: Path | None = None,
        token_file: Path | None = None,
        tls_ca: Path | None = None,
        insecure: bool = False,
        progress: bool = True,
    ) -> None:
        self._session = _native.Session(
            {
                "threads": threads,
                "memory_limit": None if memory_limit is None else str(memory_limit),
                "workers": workers.split(",") if isinstance(workers, str) else list(workers or ()),
                "temp_dir": temp_dir,
                "token_file": token_file,
                "tls_ca": tls_ca,
                "insecure": insecure,
            }
        )
        self._watch = partial(Watch, self._session, progress)

    def sql(self, script: str, /, **named: Any) -> Result:
        """Runs SQL statements, and returns the last one's result.

        A keyword fills the `$name` of its name, and never becomes SQL text. Any other is a table of
        that name, for this script alone. A query that comes last is lazy; all else runs at once.
        """
        wanted = set(_native.placeholders(script))
        values = {name: constant(it, name) for name, it in named.items() if name in wanted}
        if unused := [
            name
            for name, it in named.items()
            if name not in wanted and isinstance(it, int | float | None)
        ]:
            raise Error(f"the script has no ${unused[0]}.")
        sources = {
            name: self._source(it, name, True) for name, it in named.items() if name not in wanted
        }
        with self._watch() as tick:
            tables = {name: it.rows for name, it in sources.items()}
            rows, followed = self._session.sql(script, values, tables, tick)
        order = None
        if followed and (origin := sources[followed].origin):
            order = Order(
                [it for it in (f"{POSITION}0", f"{POSITION}1") if it in rows.columns], origin
            )
        return Result(
            self._session,
            self._watch,
            rows,
            order,
            can_rerun=all(it.can_rerun for it in sources.values()),
        )

    def _source(self, rows: Input, name: str, has_positions: bool) -> Source:
        if isinstance(rows, str | os.PathLike):
            with self._watch() as tick:
                return Source(
                    self._session.sql("SELECT * FROM $path", {"path": os.fsdecode(rows)}, {}, tick)[
                        0
                    ]
                )
        if isinstance(rows, Result):
            frame, order = rows._as_input(has_positions)
            return Source(
                frame,
                order.origin if order else None,
                bool(order and order.is_whole),
                rows._can_rerun,
            )
        if table := in_memory(rows, "center" if name == "init" else "vector"):
            return Source(
                self._session.table(table.arrow, has_positions),
                table if has_positions else None,
                True,
            )
        stream = streamed(rows, name)
        return Source(
            self._session.stream(stream.schema.empty_table(), stream.open),
            can_rerun=bool(stream.reopen),
        )

    def _call(self, function: Function, given: dict[str, Any]) -> Result:
        is_join = "keep" in function.arguments
        ordered = ["input", "queries"] * (is_join or "prefix" in function.arguments) + [
            "base"
        ] * is_join
        sources, constants = {}, {}
        for name, value in given.items():
            if function.arguments[name].annotation == "Input" and not isinstance(
                value, str | os.PathLike
            ):
                sources[name] = self._source(value, name, name in ordered)
            else:
                constants[name] = value if name == "condition" else constant(value, name)
        for name in (it for it in NAMING if constants.get(it) is not None):
            names = constants[name]
            constants[name] = list(map(str, names)) if isinstance(names, list) else str(names)
        first = sources.get("input") or sources.get("queries")
        if is_join:
            return self._join(function, sources, constants)
        order = Order([POSITION], first.origin, first.is_whole) if first and first.origin else None
        return self._result(function, sources, constants, order, None)

    def _join(
        self, function: Function, sources: dict[str, Source], constants: dict[str, Any]
    ) -> Result:
        sides = ["input"] * 2 if "input" in function.arguments else ["queries", "base"]
        queries, base = (sources.get(side) for side in sides)
        # Where ids are row numbers, they serve as positions.
        numbered = [
            bool(it and it.is_whole and is_numbered(it.rows, constants)) for it in (queries, base)
        ]
        kept = [
            bool(it and it.origin) and not own
            for it, own in zip((queries, base), numbered, strict=True)
        ]
        for side, is_kept in zip(sides, kept, strict=True):
            if side in sources and not is_kept:
                sources[side] = replace(sources[side], rows=sources[side].rows.without([POSITION]))
        if any(kept):
            keep = constants.get("keep", [])
            constants["keep"] = [*([keep] if isinstance(keep, str) else keep), POSITION]
        order = (
            Order([POSITION if kept[0] else "id", "rank"], queries.origin)
            if queries and queries.origin
            else None
        )
        join = Join(
            None if constants.get("include_ties") else constants.get("k"),
            f"neighbor_{POSITION if kept[1] else 'id'}",
            lambda: (
                self._result(
                    function, sources, constants | {"keep_unmatched": True}, None, None
                )._rows
            ),
        )
        return self._result(function, sources, constants, order, join)

    def _result(
        self,
        function: Function,
        sources: dict[str, Source],
        constants: dict[str, Any],
        order: Order | None,
        join: Join | None,
    ) -> Result:
        with self._watch() as tick:
            inputs = {name: it.rows for name, it in sources.items()}
            plain = [it for it in constants.items() if it[0] != "condition"]
            condition = constants.get("condition")
            rows = self._session.call(function.sql_name, inputs, plain, condition, tick)
        return Result(
            self._session,
            self._watch,
            rows,
            order,
            join,
            all(it.can_rerun for it in sources.values()),
        )
