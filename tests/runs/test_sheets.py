"""Tables that were cut short, and tables that people saved again."""

import csv
import io
import re

import pandas as pd
import pytest

from helpers import DATA, copy_of
from jromance.api import InputError, Run, report

FILES = ["metrics", "episodes"]


def saved_again(text, edit=str, **dialect):
    lines = io.StringIO()
    csv.writer(lines, **dialect).writerows(
        [*map(edit, row)] for row in csv.reader(io.StringIO(text))
    )
    return lines.getvalue()


def with_header(text, edit):
    header, _, rest = text.partition("\n")
    return f"{edit(header)}\n{rest}"


def through_pandas(text):
    return pd.read_csv(io.StringIO(text)).iloc[:, ::-1].to_csv()


FORMS = {
    "tabs": lambda text: saved_again(text, delimiter="\t"),
    "decimal commas": lambda text: saved_again(
        text, lambda cell: cell.replace(".", ","), delimiter=";"
    ),
    "quotes": lambda text: saved_again(text, quoting=csv.QUOTE_ALL),
    "mark and returns": lambda text: "\ufeff" + text.replace("\n", "\r"),
    "title and blank rows": lambda text: f"sep=,\nWins per seed,,\n\n{text},,,\n  \n",
    "spaces and capitals": lambda text: text.upper().replace(",", ", "),
    "capitals": lambda text: with_header(text, lambda header: header.upper().replace("_", " ")),
    "no last line end": str.rstrip,
    "other columns": through_pandas,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("fixture", ["format-2", "format-2-audit"])
def test_a_table_that_was_saved_again_reads_the_same(tmp_path, fixture, name, form):
    file = copy_of(fixture, tmp_path) / f"{name}.csv"
    file.write_bytes(FORMS[form](file.read_text()).encode())
    found, expected = (getattr(Run(folder, ""), name) for folder in (file.parent, DATA / fixture))
    pd.testing.assert_frame_equal(found, expected, check_like=True)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("fixture", ["format-2", "format-2-audit"])
def test_a_table_that_was_cut_anywhere_is_named(tmp_path, fixture, name):
    file = copy_of(fixture, tmp_path) / f"{name}.csv"
    text = file.read_text()
    line_ends = [found.end() for found in re.finditer("\n", text)][-9:-1]
    for end in [*range(0, len(text) - 9, len(text) // 7), *line_ends, len(text) - 9]:
        file.write_text(text[:end])
        with pytest.raises(InputError, match=f"{name}.csv is damaged"):
            report(file.parent, out=tmp_path / "out")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text.replace(",1024,", ',"1,024",').encode(), "in row 4, steps is '1,024'"),
        (
            lambda text: text.replace(",512,", ",512,high", 1).encode(),
            "in row 2, win_rate is 'high",
        ),
        (lambda text: text.replace("win_rate", "wins", 1).encode(), "no column win_rate"),
        (lambda text: re.sub(r"(?m)^1,.*\n", "", text).encode(), "before step 3,072 of seed 1"),
        (lambda text: text.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(tmp_path, edit, cause):
    file = copy_of("format-2", tmp_path) / "metrics.csv"
    file.write_bytes(edit(file.read_text()))
    with pytest.raises(InputError, match=f"metrics.csv is .*{cause}"):
        report(file.parent, out=tmp_path / "out")


def test_json_files_open_with_a_mark_and_other_line_ends(tmp_path):
    run = copy_of("format-2", tmp_path)
    for file in run.glob("*.json"):
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert Run(run, "").results == Run(DATA / "format-2", "").results
    assert len(Run(run, "").metrics) == 8
