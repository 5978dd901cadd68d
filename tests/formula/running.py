"""Running exports with each language's own tools."""

import ctypes
import re
import shutil
import sqlite3
import subprocess

import duckdb
import openpyxl
import pandas as pd
import pytest

ENGINES = ("sqlite", "duckdb")


def run(source):
    namespace = {"__name__": "exported"}
    exec(source, namespace)
    return namespace


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def compile_together(sources, folder, compiler="cc -std=c99"):
    """One library, in which the functions of source k end in k."""
    own = "predict predict_proba scores best square minimum maximum CLASSES N_CLASSES tidy lookup"
    own += " Entry Date is_missing with_time read_date in_utc in_zone by_month by_weekday by_hour"
    with (folder / "all.c").open("w") as whole:
        for k, source in enumerate(sources):
            names = {*own.split(), *re.findall(r"\b(?:op|TABLE)_\w+", source)}
            whole.writelines(f"#undef {name}\n#define {name} {name}{k}\n" for name in names)
            whole.write(source)
    flags = "-pedantic -Wall -Wextra -Werror -shared -fPIC all.c -o all.so -lm"
    program, *options = compiler.split()
    subprocess.run([tool(program), *options, *flags.split()], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "all.so"))


def recalculate(sheets, folder):
    """Follows each export's directions on a sheet of its own, and gives the new cells' values."""
    program, book, pasted = tool("soffice"), openpyxl.Workbook(), []
    for text, table in sheets:
        sheet = book.create_sheet()
        for row in [["header"], *table.tolist()]:
            sheet.append(row)
        for cell in (cell for row in sheet.rows for cell in row if isinstance(cell.value, str)):
            cell.data_type = "s"  # even if it looks like a formula
        cells = re.findall(r"^Paste into ([A-Z]+)2 .*\n(=.*)", text, re.MULTILINE)
        for column, pasted_text in cells:
            formula = re.sub(r"(GAMMA|UNICHAR)\(", r"_xlfn.\g<0>", pasted_text)  # as a file has it
            for row in range(2, len(table) + 2):
                sheet[f"{column}{row}"] = re.sub(r"\b([A-Z]+)2\b", rf"\g<1>{row}", formula)
        pasted.append([column for column, _ in cells])
    book.save(folder / "book.xlsx")
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    options = ["--headless", "--convert-to", "xlsx", "--outdir", "out", "book.xlsx"]
    subprocess.run([program, profile, *options], cwd=folder, check=True, capture_output=True)
    done = openpyxl.load_workbook(folder / "out" / "book.xlsx", data_only=True).worksheets[1:]
    return [
        [[cell.value for cell in sheet[column][1:]] for column in columns]
        for sheet, columns in zip(done, pasted, strict=True)
    ]


def connect(engine, frame, table="data"):
    if engine == "sqlite":
        frame.to_sql(table, connection := sqlite3.connect(":memory:"), index=False)
    else:
        (connection := duckdb.connect(config={"threads": 1})).register(table, frame)
    return connection


def select(connection, query):
    cursor = connection.execute(query)
    return pd.DataFrame(cursor.fetchall(), columns=[about[0] for about in cursor.description])


def typeset(texts, folder):
    body = "\n".join(rf"\[{text}\]" for text in texts)
    document = r"\documentclass{article}\usepackage{amsmath}\begin{document}%s\end{document}"
    (folder / "all.tex").write_text(document % body, "utf-8")
    command = [tool("latex"), "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1000:]
