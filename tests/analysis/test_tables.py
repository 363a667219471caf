"""Tables as a paper wants them."""

import re
import shutil
import subprocess

import pandas as pd
import pytest

from helpers import edit_json
from jromance.api import InputError, report
from reports import NASTY, as_audit, made_up, read

pytestmark = pytest.mark.usefixtures("tables_only")


def labelled(path, label):
    edit_json(path / "run.json", lambda manifest: manifest.update(label=label))
    return path


@pytest.fixture(scope="module")
def maps(tmp_path_factory):
    """RAP lacks the third map, and SMAX is another family."""
    root = tmp_path_factory.mktemp("maps")
    for env, method, wins in [
        ("smac-sim/3m", "romance", [0, 1]),
        ("smac-sim/3m", "rap", [0.2, 0.2]),
        ("smac-sim/8m", "romance", [0.4, 0.4]),
        ("smac-sim/8m", "rap", [0.6, 0.6]),
        ("smac-sim/2s3z", "romance", [0.9, 0.9]),
        ("smax/3m", "romance", [0.1, 0.1]),
    ]:
        run = made_up(root / env / method, wins, method=method, env=env)
        edit_json(run / "run.json", lambda one: one["settings"].pop("env_options.prize"))
        if env == "smac-sim/8m":
            edit_json(run / "results.json", lambda rows: [row.update(budget=5) for row in rows[2:]])
    return root


def test_several_maps_share_a_table_with_their_mean(maps, tmp_path):
    text = read(report(maps, out=tmp_path, maps={"smac-sim/8m": "8m", "smac-sim/3m": "3m"}))
    assert "| attack | method | seeds | 8m | 3m | mean |" in text
    assert "|  | rap | 2 | **60.0 ± 0.0** | 20.0 ± 0.0 | 40.0 [40.0, 40.0] |" in text
    assert (
        "| random | romance | 2 | 40.0 ± 0.0 | **50.0 [0.0, 100.0]** | **45.0 [20.0, 70.0]** |"
        in text
    )
    assert "random: budget 5 on 8m; budget 1 on 3m." in text


def test_a_mean_needs_every_map_and_keeps_to_one_family(maps, tmp_path):
    cells = pd.read_csv(report(maps, out=tmp_path).parent / "tables.csv")
    across = cells[cells.table.str.contains("across maps") & (cells.attack == "random")]
    assert "smax/3m" not in set(across.env)
    assert across[across.env == "mean"][["method", "mean"]].to_numpy().tolist() == [["romance", 60]]
    assert cells[cells.table.str.contains("win")][["low", "high"]].stack().between(0, 100).all()


def test_other_learners_on_other_maps_are_not_one_row(tmp_path):
    for env, learner in (("smax/3m", "qmix"), ("smax/8m", "vdn")):
        made_up(tmp_path / "runs" / learner, [0.5], env=env, learner=learner)
    cells = pd.read_csv(report(tmp_path / "runs", out=tmp_path / "out").parent / "tables.csv")
    assert set(cells.method) == {"romance (qmix)", "romance (vdn)"}


def test_a_table_across_maps_keeps_their_cautions_and_says_what_differs(tmp_path):
    made_up(tmp_path / "runs/a", [0.5], env="smax/3m")
    made_up(tmp_path / "runs/b", [0.5], env="smax/3m", method="rap", steps=300)
    made_up(tmp_path / "runs/c", [0.5], env="smax/MMM", **{"archive.size": 9})
    report(tmp_path / "runs", out=tmp_path / "out")
    (file,) = tmp_path.glob("out/tables/*across*")
    assert "% Caution: On smax/3m: Unequal steps" in file.read_text()
    assert "On smax/MMM, romance has archive.size 9." in file.read_text()


def test_a_label_does_not_pool_a_team_with_its_defended_self(tmp_path):
    for name in "ab":
        labelled(as_audit(made_up(tmp_path / "runs" / name, [0.5]), "team"), "Ours")
    edit_json(tmp_path / "runs/b/run.json", lambda one: one.update(defense_digest="1"))
    cells = pd.read_csv(report(tmp_path / "runs", out=tmp_path / "out").parent / "tables.csv")
    assert (set(cells.method), set(cells.seeds)) == ({"Ours", "Ours, defended"}, {1})


def test_rows_and_columns_take_the_chosen_order_and_names(maps, tmp_path):
    chosen = {"rows": ["ROMANCE=Ours, a=1", "rap"], "columns": ["random=Random", "none"]}
    text = read(report(maps / "smac-sim/3m", out=tmp_path, **chosen))
    first = text[text.index("### ") :].splitlines()
    assert first[0] == "### Results, win %"
    assert first[2] == "| method | seeds | Random (budget 1) | none |"
    assert [line.split(" | ")[0] for line in first[4:6]] == ["| Ours, a=1", "| rap"]
    assert "rap" not in read(report(maps / "smac-sim/3m", out=tmp_path, rows="romance"))


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"rows": ["rapp=RAP"]}, "no row is called 'rapp'; did you mean 'rap'"),
        ({"columns": ["randon"]}, "no column is called 'randon'; did you mean 'random'"),
        ({"rows": ["rap=A", "romance=A"]}, "two are given one name"),
        ({"rows": ["rap"], "maps": ["smax/3m"]}, "none of these rows was tested on these maps"),
    ],
)
def test_a_wrong_choice_is_refused(maps, tmp_path, chosen, message):
    with pytest.raises(InputError, match=message):
        report(maps, out=tmp_path / "out", **chosen)
    assert not (tmp_path / "out").exists()


def test_teams_from_outside_pool_under_a_label_and_only_then(tmp_path):
    for name, wins in {"a": 0.4, "b": 0.5, "c": 0.6, "d": 0.9}.items():
        labelled(
            as_audit(made_up(tmp_path / "runs" / name, [wins]), name),
            None if name == "d" else "QMIX",
        )
    # A second test of one of them is no further seed, and needs no label of its own.
    as_audit(made_up(tmp_path / "runs" / "again", [0.4]), "a")
    text = read(report(tmp_path / "runs", out=tmp_path / "out"))
    assert "| QMIX | 3 | **100.0 ± 0.0** | 50.0 ± 24.8 |" in text
    assert "| d | 1 | **100.0** | **90.0** |" in text


def test_one_label_does_not_pool_runs_that_differ(tmp_path):
    labelled(made_up(tmp_path / "runs/a", [0.1], method="rap"), "ours")
    labelled(made_up(tmp_path / "runs/b", [0.2], first_seed=1), "ours")
    cells = pd.read_csv(report(tmp_path / "runs", out=tmp_path / "out").parent / "tables.csv")
    assert set(cells.method) == {"ours (rap)", "ours (romance)"}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_the_latex_compiles_with_labels_and_short_captions(maps, tiny_audit, tmp_path, packages):
    nasty = labelled(
        made_up(tmp_path / "a", [0.1, 0.9]), f"{NASTY} \N{GREEK SMALL LETTER ALPHA}=é [1]"
    )
    page = report(maps, tiny_audit, nasty, out=tmp_path / "out")
    tex = read(page, "tables.tex")
    labels = re.findall(r"\\label\{tab:(.*)\}", tex)
    assert sorted(labels) == sorted(file.stem for file in page.parent.glob("tables/*.tex"))
    assert len(set(labels)) == tex.count(r"\caption") > 10
    assert max(map(len, re.findall(r"\\caption.*", tex))) < 80
    body = "".join(rf"\input{{out/tables/{label}}}\clearpage " for label in labels)
    head = rf"\documentclass[twocolumn]{{article}}\usepackage{{{packages}}}\begin{{document}}"
    (tmp_path / "paper.tex").write_text(head + body + r"\end{document}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "graphicx" not in packages or "Overfull \\hbox" not in done.stdout
