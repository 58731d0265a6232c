"""A table as Markdown or LaTeX, in which users' text stays text."""

import re

from gnnfair.report.tables import Table

_MARKDOWN = re.compile(r"[\\`*\[\]<>|&$~#!]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "\n": " "}
    # At the start of a row, either would be read as an option of the line break before it.
    | {"[": "{[}", "*": "{*}"}
)


def markdown(table: Table, caption: str) -> str:
    def escaped(words: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", words).replace("\n", " ")

    sides = ["---" if position in table.words else "---:" for position in range(len(table.headers))]
    rows = [map(escaped, table.headers), sides, *(map(escaped, row) for row in table.rows)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{escaped(caption)}\n"


def latex(table: Table, caption: str) -> str:
    """It needs the packages booktabs and graphicx. A table wider than the line is scaled down."""
    header, *rows = (
        " & ".join(words.translate(_LATEX) for words in row) + r" \\" for row in [table.headers, *table.rows]
    )
    sides = "".join("l" if position in table.words else "r" for position in range(len(table.headers)))
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption.translate(_LATEX)}}}"]
    lines.append(r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%")
    lines += [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}}", r"\end{table}", ""])
