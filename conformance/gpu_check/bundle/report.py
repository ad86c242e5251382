"""The report. Each row goes to a journal at once, so that a new process can go on after a crash."""

from __future__ import annotations

import faulthandler
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from conformance.gpu_check.bundle import driver

Cells: TypeAlias = dict[str, Any]
"""By their columns."""

PASSED, FAILED, SKIPPED = "passed", "FAILED", "skipped"
_ROW_SECONDS, _CANDIDATE_SECONDS = 150, 45
"""After this long a kernel is taken to hang."""


class Skipped(Exception):
    """This machine lacks what a check needs."""


class Report:
    def __init__(self, folder: Path, seconds: float) -> None:
        self.folder, self._journal = folder, folder / "journal.jsonl"
        self._deadline = time.monotonic() + seconds
        self._table, self._shown = "", ""
        self.rows: dict[str, Cells] = {}
        self._journal.write_text("")

    def reload(self) -> None:
        """Takes in what another process has found."""
        for line in self._journal.read_text().splitlines():
            self.rows.update(json.loads(line))

    def table(self, title: str) -> None:
        self._table = title

    def check(self, name: str, run: Callable[[], Cells | None], is_listed: bool = True) -> Cells:
        """One row: what `run` gives, or why it failed. Unless listed, it shows only if it fails."""
        if name in self.rows:
            return self.rows[name]
        row = {"table": self._table, "is_listed": is_listed}
        self._record(name, row | {"outcome": FAILED, "notes": "the process crashed or hung"})
        faulthandler.dump_traceback_later(
            _ROW_SECONDS if is_listed else _CANDIDATE_SECONDS, exit=True
        )
        try:
            if time.monotonic() > self._deadline:
                raise Skipped("time ran out")
            row |= {"outcome": PASSED, **(run() or {})}
        except Skipped as reason:
            row |= {"outcome": SKIPPED, "notes": str(reason)}
        except Exception as error:  # Whatever went wrong, the other checks still have news.
            row |= {"outcome": FAILED, "notes": f"{type(error).__name__}: {error}"[:400]}
        self._record(name, row)
        if _is_shown(row):
            self._print(name, row)
        if row["outcome"] == FAILED and driver.is_ruined():
            os._exit(1)
        faulthandler.cancel_dump_traceback_later()
        return row

    def close(self, heading: str) -> int:
        """Writes report.md and times.json, and gives the exit status."""
        tables: dict[str, dict[str, Cells]] = {}
        for name, row in self.rows.items():
            if _is_shown(row):
                tables.setdefault(row["table"], {})[name] = _cells(row)
        outcomes = [row["outcome"] for row in self.rows.values()]
        total = ", ".join(f"{outcomes.count(x)} {x.lower()}" for x in (PASSED, FAILED, SKIPPED))
        parts = [heading, *(markdown(title, rows) for title, rows in tables.items()), f"{total}.\n"]
        (self.folder / "report.md").write_text("\n\n".join(parts))
        (self.folder / "times.json").write_text(json.dumps(self.rows, indent=1))
        self._journal.unlink()
        print(f"\n{total}. The report is in {self.folder / 'report.md'}")
        return int(FAILED in outcomes or PASSED not in outcomes)

    def _record(self, name: str, row: Cells) -> None:
        self.rows[name] = row
        with self._journal.open("a") as file:
            print(json.dumps({name: row}), file=file)

    def _print(self, name: str, row: Cells) -> None:
        if self._shown != self._table:
            print(f"\n{self._table}")
            self._shown = self._table
        cells = _cells(row)
        words = [name, cells.pop("outcome"), *(f"{key}={_text(x)}" for key, x in cells.items())]
        print(*(word for word in words if word != PASSED or not cells), sep="  ", flush=True)


def markdown(title: str, rows: dict[str, Cells]) -> str:
    found = dict.fromkeys(column for row in rows.values() for column in row)
    columns = sorted(found, key=lambda column: column == "notes")
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    lines += [[name, *(row.get(column, "") for column in columns)] for name, row in rows.items()]
    return f"## {title}\n\n" + "\n".join(f"| {' | '.join(map(_text, x))} |" for x in lines)


def _is_shown(row: Cells) -> bool:
    return bool(row["is_listed"] or row["outcome"] == FAILED)


def _cells(row: Cells) -> Cells:
    return {key: x for key, x in row.items() if key not in ("table", "is_listed") and x != ""}


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.0f}" if 1000 <= cell < 1e9 else f"{cell:.3g}"
    return " ".join(str(cell).replace("|", "/").split())
