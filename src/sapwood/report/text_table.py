"""A table of text, for the terminal, Markdown and LaTeX. Its cells stay text in each."""

import re
import textwrap
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import groupby

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "–": "--",
        # At the start of a row, these would be read as arguments of the line break before.
        "[": "{[}",
        "*": "{*}",
    }
)


def latex_text(text: str) -> str:
    return text.translate(_LATEX)


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", text)


@dataclass(frozen=True)
class TextTable:
    """A table whose first columns name the row, and whose others hold its figures.

    Parameters
    ----------
    title, note : str
        Its heading, and the sentences that explain it.
    header : list of str
        The names of the columns.
    rows : list of list of str
        The cells.
    n_labels : int
        How many columns name the row.
    bold : collection of int
        The positions of the rows that stand out.
    """

    title: str
    note: str
    header: list[str]
    rows: list[list[str]]
    n_labels: int
    bold: Collection[int] = ()

    def grouped_rows(self) -> Iterator[tuple[bool, list[str]]]:
        """Each row, after whether it is the first of several that share their first cell."""
        previous = None
        for row in self.rows:
            yield self.n_labels > 1 and previous not in (None, row[0]), row
            previous = row[0]

    def markdown(self) -> str:
        """Write the table for a Markdown file.

        Returns
        -------
        str
        """
        rule = ["---" if i < self.n_labels else "---:" for i in range(len(self.header))]
        header, *rows = (list(map(markdown_text, row)) for row in [self.header, *self.rows])
        for at in self.bold:
            rows[at] = [f"**{cell}**" for cell in rows[at]]
        lines = "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])
        return f"## {markdown_text(self.title)}\n\n{markdown_text(self.note)}\n\n{lines}"

    def latex(self) -> str:
        """Write the table for LaTeX, which needs the packages booktabs and longtable.

        Returns
        -------
        str
        """
        alignment = "l" * self.n_labels + "r" * (len(self.header) - self.n_labels)
        stacked = (
            rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}"
            + r"\\".join(map(latex_text, name.split()))
            + r"\end{tabular}"
            for side, name in zip(alignment, self.header, strict=True)
        )
        head = [r"\toprule", " &\n".join(stacked) + r" \\", r"\midrule"]
        lines = [
            r"{\scriptsize\setlength{\tabcolsep}{2.5pt}",
            rf"\begin{{longtable}}{{{alignment}}}",
            rf"\caption{{{latex_text(self.title)}. {latex_text(self.note)}}} \\",
            *[*head, r"\endfirsthead", *head, r"\endhead"],
            *(
                "\\addlinespace\n" * starts_group
                + " & ".join(
                    rf"\textbf{{{c}}}" if at in self.bold else c for c in map(latex_text, row)
                )
                + r" \\"
                for at, (starts_group, row) in enumerate(self.grouped_rows())
            ),
            r"\bottomrule",
            r"\end{longtable}}",
        ]
        return "\n".join(lines) + "\n"

    def print(self, console: Console) -> None:
        """Print the table, in several parts if it is too wide.

        Parameters
        ----------
        console : rich.console.Console
            Where to print.
        """
        console.print(Text(f"\n{self.title}", style="bold"))
        console.print(Text(self.note, style="dim"))
        widths = self._widths()
        for part in self._parts(widths, console.width):
            columns = (
                Column(
                    Text(textwrap.fill(self.header[i], widths[i])),
                    justify="left" if i < self.n_labels else "right",
                    overflow="fold",
                )
                for i in part
            )
            table = Table(*columns, box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), pad_edge=False)
            for at, row in enumerate(self.rows):
                table.add_row(
                    *(Text(row[i]) for i in part), style="bold" if at in self.bold else ""
                )
            console.print(table)

    def _widths(self) -> list[int]:
        """Of each column, in characters, if its heading wraps."""
        return [
            max(map(cell_len, [*name.split(), *cells]))
            for name, *cells in zip(self.header, *self.rows, strict=True)
        ]

    @property
    def width(self) -> int:
        """About how many characters a row takes, if labels wrap at 24."""
        return sum(min(width, 24) + 1 for width in self._widths())

    def _parts(self, widths: list[int], room: int) -> list[list[int]]:
        """Columns in groups that fit, each led by the labels. "X (paper)" stays beside "X"."""
        labels = list(range(self.n_labels))
        parts = [labels.copy()]
        figures = range(self.n_labels, len(widths))
        for _, group in groupby(figures, lambda i: self.header[i].partition(" (")[0]):
            together = list(group)
            if parts[-1] != labels and sum(widths[i] + 2 for i in parts[-1] + together) > room:
                parts.append(labels.copy())
            parts[-1] += together
        return parts
