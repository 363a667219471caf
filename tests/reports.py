"""Copies of a run, with scores put in by hand."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from jromance.storage import checkpoints

TEMPLATE = Path(__file__).parent / "data" / "format-1"
NASTY = "=1+<b>x_y&50%$a$|\\input{z}"


def made_up(path, wins, first_seed=0, steps=3072, **settings):
    """A run whose seeds win `wins` under the random attack."""
    shutil.copytree(TEMPLATE, path, ignore=shutil.ignore_patterns("result"))
    seeds = list(range(first_seed, first_seed + len(wins)))
    manifest = json.loads((path / "run.json").read_text())
    manifest["settings"] |= settings | {"first_seed": first_seed, "seeds": len(wins)}
    (path / "run.json").write_text(json.dumps(manifest | {"seeds": seeds}))
    points = pd.read_csv(path / "metrics.csv").query("seed == 0")
    pd.concat([points.assign(seed=seed) for seed in seeds]).to_csv(
        path / "metrics.csv", index=False
    )
    common = {"team": "after", "radius": None, "episodes": 100, "mean_return": 1.0, "max_spent": 1}
    rows = [
        common
        | {"attack": attack, "budget": budget, "seed": seed, "win_rate": win if budget else 1.0}
        for attack, budget in (("none", None), ("random", 1))
        for seed, win in zip(seeds, wins, strict=True)
    ]
    (path / "results.json").write_text(
        json.dumps([*rows, rows[-1] | {"team": "before", "win_rate": 0}])
    )
    weights = np.frombuffer(str(path).encode(), np.uint8)
    checkpoints.save(path / "result", {"steps": np.array([steps]), "team.weights": weights})
    return path


def as_audit(path, name):
    manifest = json.loads((path / "run.json").read_text())
    manifest |= {"kind": "audit", "subject": {"name": name}, "team_digest": name}
    (path / "run.json").write_text(json.dumps(manifest))
    return path


def read(page, name="tables.md"):
    return (page.parent / name).read_text(encoding="utf-8")
