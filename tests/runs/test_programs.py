"""What is traced and compiled, and what is not."""

import contextlib
import functools
import importlib

import jax
import numpy as np
import pytest

from games import Bridge
from jromance.api import evaluate, train
from jromance.attacks.base import NO_ATTACK
from jromance.learners.returns import Returns
from jromance.rollout import Outcomes, Rollout
from jromance.settings.attackers import AttackerSettings
from jromance.utils import programs
from jromance.utils.fingerprint import fingerprint
from jromance.utils.programs import Program
from jromance_envs import catalog

FLAGS = np.zeros(3, bool)
INPUTS = Outcomes(np.ones(3, np.float32), FLAGS, FLAGS), *np.zeros((2, 3), np.float32)


@contextlib.contextmanager
def counting(kind):
    events = []

    def note(event, duration_secs, **details):
        events.extend([details.get("fun_name")] * event.endswith(kind))

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_duration_listener(note)


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """A function that forgets all but the disk."""
    monkeypatch.setattr(programs, "cache_folder", lambda: tmp_path)
    return programs._traces.clear


def targets(discount):
    function = Returns(discount, 1.0).targets
    return Program(function, function)(*INPUTS).tolist()


def test_a_kept_trace_is_used_for_its_own_recipe_only(new_process):
    new_process()
    assert targets(0.5) == [1.5, 1]
    new_process()
    with counting("jaxpr_trace_duration") as traced:
        assert targets(0.5) == [1.5, 1]
    assert "targets" not in traced
    assert targets(0.25) == [1.25, 1]


def test_a_kept_trace_finds_the_program_that_was_compiled_for_the_new_one(new_process):
    function = Returns(0.125, 1.0).targets

    def compiled():
        new_process()
        # JAX lowers the two differently where an input goes unused, as the last does here.
        return Program(lambda *given: function(*given[:-1]), function).compile(*INPUTS, FLAGS)

    assert compiled() is compiled()


def test_a_damaged_trace_is_made_anew(new_process, tmp_path):
    new_process()
    targets(0.75)
    (file,) = (tmp_path / "traces").iterdir()
    for content in (file.read_bytes()[:-20], b"", b"text"):
        file.write_bytes(content)
        new_process()
        assert targets(0.75) == [1.75, 1]


def test_a_fingerprint_follows_the_game_and_jaxs_settings_and_not_what_is_cached():
    def of(name, **options):
        return fingerprint(Rollout(catalog.make(name, **options), None, NO_ATTACK))

    used = catalog.make("smac-sim/3m")
    assert used.spec.num_agents == 3
    usual = of("smac-sim/3m")
    assert usual == fingerprint(Rollout(used, None, NO_ATTACK))
    with jax.default_matmul_precision("bfloat16"):
        coarse = of("smac-sim/3m")
    others = {coarse, of("smac-sim/8m"), of("smac-sim/3m", max_steps=9), of("smax/3m")}
    assert len(others - {usual, None}) == 4


def test_users_code_is_always_traced(tmp_path, monkeypatch):
    (tmp_path / "turtle.py").write_text("class Turtle: pass")
    monkeypatch.syspath_prepend(tmp_path)
    named_as_pythons = importlib.import_module("turtle").Turtle()
    others = functools.partial(targets, 1), lambda: 0, catalog.make("smac/3m")
    for recipe in (Bridge(), named_as_pythons, *others):
        assert fingerprint(recipe) is None


@pytest.mark.parametrize(
    ("name", "patch"),
    [
        ("jromance.attacks.planner.GAMES", 128),
        ("jromance.attacks.base.Attack.is_unlimited", True),
        ("jromance.methods.teaching.SETTINGS", AttackerSettings()),
        ("jromance.utils.dice.LEAST_RANDOM_WORD", 1),
        ("jromance.learners.returns.Returns.targets", targets),
        ("jromance.learners.returns.Returns.targets", Returns.loss),
        ("jromance.rollout.enforce_budget", jax.jit(targets)),
        ("jromance.rollout.enforce_budget", functools.partial(targets)),
        ("optax.scale_by_adam", targets),
    ],
)
def test_patched_code_neither_uses_nor_leaves_the_usual_traces(name, patch, monkeypatch):
    usual = fingerprint(NO_ATTACK)
    with monkeypatch.context() as patched:
        patched.setattr(name, patch)
        assert fingerprint(NO_ATTACK) != usual
    assert fingerprint(NO_ATTACK) == usual


@pytest.mark.slow
def test_another_budget_radius_or_team_compiles_nothing(tmp_path):
    def run(name, budget, radius, seed):
        given = {"env": "smac-sim/3m", "preset": "smoke", "budget": budget, "first_seed": seed}
        team = train(out=tmp_path / name, quiet=True, **given)
        attacks = ["random", "planner", "wolfpack", "obs-mode2", "pgd"]
        rows = evaluate(team, attacks, budget=budget, radius=radius, episodes=4, effort=1)
        return max(row["max_spent"] for row in team.results), rows[3]["max_spent"]

    assert run("first", 1, 1.0, 0) == pytest.approx((1, 1), rel=1e-4)
    with counting("backend_compile_duration") as compiled:
        assert run("second", 3, 0.5, 7) == pytest.approx((3, 0.5), rel=1e-4)
    assert compiled == []
