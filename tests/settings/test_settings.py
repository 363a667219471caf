import pytest
import tomli_w

from jromance.settings.parts import METHODS
from jromance.settings.presets import (
    OBSERVATIONS,
    PAPER,
    PAPER_OBSERVATIONS,
    PAPER_WALL,
    SMOKE,
    TUNED,
)
from jromance.settings.resolution import in_effect, read_given, resolve
from jromance.settings.schema import AuditSettings, TrainSettings
from jromance.settings.values import fields, nest
from jromance.training.team_plan import plan_training
from jromance.utils.errors import InputError

CLEAN = """env = "predator-prey"
method = "rap"

[harden]
steps = 1000000

[env_options]
prey = 4
"""


def from_file(tmp_path, content, **overrides):
    path = tmp_path / "settings.toml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return plan_training(read_given(TrainSettings, path, overrides)).settings


def test_the_bare_command_is_romance_with_qmix_on_2s3z():
    settings = resolve(TrainSettings, {}, {})
    chosen = (settings.method, settings.learner, settings.env, settings.budget, settings.seeds)
    assert chosen == ("romance", "qmix", "smax/2s3z", 8, 1)


def test_flags_beat_the_file_which_beats_the_preset(tmp_path):
    settings = from_file(tmp_path, CLEAN, method="rarl", harden={"updates": 3})
    assert (settings.method, settings.harden.updates, settings.harden.steps) == ("rarl", 3, 10**6)
    assert (settings.harden.td_lambda, settings.env_options["prey"]) == (0, 4)


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.upper(),
        CLEAN.replace("1000000", "1e6"),
        CLEAN.replace("1000000", '"1_000_000"'),
        CLEAN.replace("env_options", "env-options").replace("= 4", "= 4.0"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, typed):
    assert from_file(tmp_path, typed) == from_file(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("method = rap", "not valid TOML.*line 1"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("seeds = 1\nSEEDS = 2", "seeds is given twice"),
        ("budjet = 3", "did you mean 'budget'"),
        ("[atacker]\npopulation = 2", "did you mean 'attacker.population'"),
        ("harden = 3", "unknown setting 'harden'"),
        ("population = 2", "did you mean 'attacker.population'"),
        ('method = "romanse"', "did you mean 'romance'"),
        ("seeds = 0", "seeds cannot be 0"),
        ("seeds = true", "seeds cannot be True"),
        ("seeds = 1.5", "seeds cannot be 1.5"),
        ("budget = -1", "budget cannot be -1"),
        ('method = "romao"\nradius = -1', "radius cannot be -1"),
        ('method = "romao"\nradius = inf', "radius cannot be inf"),
        ('method = "romao"\nradius = nan', "radius cannot be nan"),
        ('method = "romao"\nbudget = 2', "budget has no effect with method romao"),
        ("radius = 5", "radius has no effect with method romance.*romao"),
        ('method = "one-agent"\nhyar.layers = 2', "no effect with method one-agent.*romao"),
        ('method = "romao"\nharden.attacker_turns = 8', "hyar.warm_up_turns must fit"),
        ('method = "fixed"', "give --attack"),
        ('method = "rap"\nattack = "pgd"', "attack has no effect with method rap"),
        ('attack = "wolfpack"', "--method wall"),
        ('attack = "traiter"', "did you mean 'traitor'"),
        ('method = "wall"\nenv = "smac/3m"', "wall needs a simulator.*cannot be branched"),
        ("discount = nan", "discount cannot be nan"),
        ('method = "rap"\narchive.size = 3', "archive.size has no effect with method rap.*romance"),
        ('method = "rarl"\nattacker.population = 2', "no effect with method rarl"),
        ('learner = "vdn"\nteam.mixer_size = 8', "no effect with learner vdn.*qmix"),
        ("attacker.population = 6", "set harden.envs to 36"),
        ("attacker.smoothing = 0.2", "attacker.smoothing"),
        ("harden.steps = 0", "use method vanilla"),
        ('method = "vanilla"\nharden.steps = 0\nharden.updates = 2', "while harden.steps is 0"),
        ("pretrain.replay_windows = 4", "at least pretrain.envs"),
        ('env = "predator-prey"\nenv_options.pray = 2', "did you mean 'prey'"),
        ('env = "predator-prey"\nenv_options.prey = "many"', "env_options.prey cannot be 'many'"),
        ('env = "predator-prey"\nenv_options.rows = 1', "rows must be between 2 and 100"),
        ('env_options.engine = "slow"', "did you mean"),
    ],
)
def test_bad_settings_are_refused_in_one_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        from_file(tmp_path, content)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("preset", "method"),
    [
        (preset, method)
        for preset in ("default", "paper", "smoke")
        for method in sorted(METHODS.keys() - {"fixed"})
        if (preset, method) != ("paper", "league")
    ],
)
def test_a_saved_config_is_valid_input(tmp_path, method, preset):
    saved = in_effect(
        from_file(tmp_path, 'env = "predator-prey"', method=method, preset=preset, learner="vdn")
    )
    assert in_effect(from_file(tmp_path, tomli_w.dumps(nest(saved)))) == saved


def test_a_saved_config_follows_flags_and_keeps_its_own_choices(tmp_path):
    saved = tomli_w.dumps(nest(in_effect(from_file(tmp_path, CLEAN))))
    flags = {"preset": "smoke", "method": "vanilla", "learner": "vdn", "env": "smax/3m"}
    assert from_file(tmp_path, saved, **flags) == from_file(tmp_path, "harden.steps = 1e6", **flags)


def test_an_audit_never_smooths_or_stops_early_by_preset():
    attacker = resolve(AuditSettings, {"preset": "paper"}, {}).attacker
    assert (attacker.smoothing, attacker.learning_share, attacker.layers) == (0, 1, 1)


def audit_settings(**given):
    return resolve(AuditSettings, read_given(AuditSettings, None, given), {})


def test_a_search_setting_applies_to_both_kinds_unless_each_has_its_own():
    assert audit_settings(search={"steps": 7}).obs_search.steps == 7
    assert audit_settings(search={"steps": 7}, kind="Observations").obs_search.steps == 7
    both = audit_settings(search={"steps": 7}, obs_search={"steps": 9})
    assert (both.search.steps, both.obs_search.steps) == (7, 9)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kind": "actions", "radius": 2}, "radius has no effect with kind actions"),
        ({"kind": "observations", "generator": "pba"}, "generator has no effect"),
        ({"generator": "pba", "archive": {"size": 3}}, "no effect with generator pba"),
        ({"generator": "ega-no-prior", "attacker": {"attack_prior": 0.1}}, "no effect"),
    ],
)
def test_an_audit_refuses_settings_that_it_would_ignore(given, message):
    with pytest.raises(InputError, match=message):
        audit_settings(**given)


def test_presets_name_real_settings():
    known = dict(fields(TrainSettings)) | dict(fields(AuditSettings))
    for preset in (PAPER, PAPER_OBSERVATIONS, PAPER_WALL, OBSERVATIONS, SMOKE, *TUNED.values()):
        assert preset.keys() <= known.keys()


def test_the_paper_preset():
    plan = plan_training({"env": "smax/3m", "preset": "paper"})
    assert (plan.settings.budget, plan.settings.harden.learning_rate) == (4, 4e-4)
    assert (plan.stages[-1].generations, plan.stages[-1].method.attack.layers) == (800, 1)
