"""The report, in Markdown. It is written line by line, so that a crash loses nothing."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path


class Skipped(Exception):
    """This machine lacks what a check needs."""


class Report:
    def __init__(self, path: Path, title: str) -> None:
        self._path = path
        self._outcomes: list[str] = []
        path.write_text("")
        self.write(f"# {title}")

    def write(self, text: str) -> None:
        print(text, flush=True)
        with self._path.open("a") as file:
            print(text, file=file)

    def table(self, title: str, *columns: str) -> None:
        self.write(f"\n## {title}\n")
        self._row("", "outcome", *columns)
        self._row(*["---"] * (len(columns) + 2))

    def check(self, name: str, run: Callable[[], tuple[str, ...] | None]) -> None:
        """One row of the table: what `run` gives, or why it failed."""
        try:
            outcome, cells = "passed", run() or ()
        except Skipped as reason:
            outcome, cells = "skipped", (str(reason),)
        except Exception as error:  # Whatever went wrong, the other checks still have news.
            outcome, cells = "FAILED", (f"{type(error).__name__}: {error}",)
        self._outcomes.append(outcome)
        self._row(name, outcome, *cells)

    def close(self) -> int:
        """The exit status."""
        counts = (f"{self._outcomes.count(x)} {x.lower()}" for x in ("passed", "FAILED", "skipped"))
        self.write(f"\n{', '.join(counts)}.")
        print(f"The report is in {self._path}")
        return int("FAILED" in self._outcomes or "passed" not in self._outcomes)

    def _row(self, *cells: str) -> None:
        self.write(
            "| " + " | ".join(" ".join(cell.replace("|", "/").split()) for cell in cells) + " |"
        )
