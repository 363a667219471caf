"""Reading back a CSV file, as it was written or as a person or a spreadsheet saved it again."""

import csv
import io
import re
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from jromance.utils.errors import InputError

SEPARATORS = ",;\t|"
BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none")
TRUTHS = {"true": "1", "false": "0"}


def read_sheet(
    path: Path, kinds: Mapping[str, type], required: Collection[str], prefix: str | None = None
) -> pd.DataFrame:
    """The columns in `kinds` that the file has, as `str`, `int` or `float`.

    It must have those that are `required`, with no empty cell in any of them that holds numbers.
    Columns whose names start with `prefix` are read too, as floats.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None
    try:
        cells, has_decimal_commas = _cells(text)
        if missing := [name for name in required if name not in cells]:
            raise ValueError(f"it has no column {missing[0]}")
        kinds = {name: float for name in cells if prefix and name.startswith(prefix)} | dict(kinds)
        columns = {
            name: cells[name]
            if kinds[name] is str
            else _numbers(cells[name], kinds[name], required, has_decimal_commas)
            for name in cells
            if name in kinds
        }
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path} is damaged: {' '.join(str(error).split())}") from None
    return pd.DataFrame(columns).reset_index(drop=True)


def _cells(text: str) -> tuple[pd.DataFrame, bool]:
    """The cells as text, by row as a spreadsheet counts, and whether a comma can be a decimal one.

    Titles above the header are passed over.
    """
    seed = r"""^(.*[,;\t|])?[ "]*seed[ "]*([,;\t|].*)?$"""
    header = re.search(seed, text, re.IGNORECASE | re.MULTILINE)
    if not header:
        raise ValueError("it has no header")
    separator = max(SEPARATORS, key=header[0].count)
    names, *rows = csv.reader(
        io.StringIO(text[header.start() :]), delimiter=separator, skipinitialspace=True
    )
    names = [re.sub(r"[\s-]+", "_", name.strip().lower()) for name in names]
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise ValueError(f"it has two columns {twice[0]}")
    if rows and len(rows[-1]) < len(names) and not text.endswith("\n"):
        raise ValueError("its last line is cut short")
    first = text.count("\n", 0, header.start()) + 2
    filled = {number: row for number, row in enumerate(rows, first) if "".join(row).strip()}
    for number, row in filled.items():
        if any(row[len(names) :]):
            raise ValueError(f"row {number} has more cells than the header")
        row[len(names) :] = [""] * (len(names) - len(row))
    return pd.DataFrame(list(filled.values()), list(filled), names, dtype=str), separator != ","


def _numbers(
    cells: pd.Series, kind: type, required: Collection[str], has_decimal_commas: bool
) -> pd.Series:
    words = cells.str.strip().str.lower().replace(TRUTHS)
    words = words.str.replace(",", ".") if has_decimal_commas else words
    is_blank = words.isin(BLANKS)
    numbers = pd.to_numeric(words.mask(is_blank), errors="coerce").astype(float)
    is_bad = ~np.isfinite(numbers) & (~is_blank | (cells.name in required))
    if kind is int:  # 1,000 would otherwise be read as 1.
        is_bad |= (numbers % 1 > 0) | words.str.fullmatch(r"\d+\.\d{3}")
    if is_bad.any():
        row, wanted = is_bad.idxmax(), "a plain whole number" if kind is int else "a plain number"
        raise ValueError(f"in row {row}, {cells.name} is {cells[row]!r}, which is not {wanted}")
    if kind is int:
        return numbers.astype(int if cells.name in required else "Int64")
    return numbers
