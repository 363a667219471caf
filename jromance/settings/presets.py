"""How each environment and preset departs from the defaults in `schema`."""

from jromance.settings.parts import in_both_stages, in_section, learner_spec
from jromance.settings.schema import AuditSettings, RunSettings, TrainSettings
from jromance.utils.types import Values

PAPER_BUDGETS = {"3m": 4, "8m": 5, "1c3s5z": 6}  # The paper's other maps have the default, 8.


# Multi-step targets charge a catch with the teammates' later exploration, and fast-falling
# exploration never finds one; either way the team learns to stand still.
PREDATOR_PREY = {
    **in_both_stages(td_lambda=0.0),
    **in_section("pretrain", learning_rate=1e-3, epsilon_steps=1_000_000),
    **in_section("harden", steps=2_097_152, learning_rate=5e-4),
    **in_section("archive", episodes=4),
    **in_section("log", planner_episodes=64),
}
# As in the papers, running out of time is a loss. Otherwise a team can learn to hide for ever.
SMAC = {"bootstrap_time_outs": False}
# A quarter of the games and four times the turns: the same steps and updates on 8 processes.
REAL_GAME = {
    **in_section("pretrain", envs=8, team_turns=64, updates=1, target_every=4),
    **in_section("harden", envs=8, team_turns=64, attacker_turns=64, updates=2, target_every=4),
    **in_section("search", envs=8, attacker_turns=256),
    **in_section("obs_search", envs=8, attacker_turns=512),
    **in_section("attacker", updates=2),
    **{"obs_attacker.updates": 2, "hyar.warm_up_turns": 64},
    **in_section("log", episodes=32),
}
REAL_GAME_TESTS = in_section("log", final_episodes=256, planner_episodes=64)
QUICK = {"minutes": 1.5, **in_section("log", final_episodes=256, planner_episodes=64)}
TUNED: dict[str, Values] = {
    "smac-sim": SMAC,
    "smac": SMAC | REAL_GAME_TESTS,
    "predator-prey": PREDATOR_PREY,
    # A window grows with the square of the armies: keep the replay near 1 GB a seed.
    "smax/25m": in_both_stages(replay_windows=512),
    "smax/27m_vs_30m": in_both_stages(replay_windows=384),
    "smac-sim/25m": in_both_stages(replay_windows=1024),
    "smac-sim/27m_vs_30m": in_both_stages(replay_windows=768),
    "smax/smacv2_20_units": in_both_stages(replay_windows=768),
}

# A window of 64 steps stands in for one of the paper's episodes.
PAPER = {
    **in_both_stages(
        envs=4, window=64, optimizer="rmsprop", final_rate_share=1.0, td_lambda=0.0, target_rate=1.0
    ),
    **in_both_stages(batch_windows=32),
    **in_section("pretrain", steps=2_000_000, team_turns=50, updates=4, target_every=50),
    **in_section("pretrain", learning_rate=5e-4, replay_windows=5000, epsilon_steps=50_000),
    **in_section("harden", steps=800 * 6 * 4 * 64, attacker_turns=3, team_turns=3, updates=10),
    **in_section("harden", replay_windows=8000, max_grad_norm=5.0, averaging=0.0),
    **in_section("harden", epsilon_start=0.1, epsilon_end=0.02, epsilon_steps=8000),
    **in_section("search", steps=800 * 3 * 4 * 64, envs=4, window=64, attacker_turns=3),
    **in_section("attacker", layers=1, smoothing=0.02, optimizer="rmsprop", learning_rate=2e-4),
    **in_section("attacker", td_lambda=0.0, target_rate=0.005, learning_share=500 / 800),
    **in_section("attacker", updates=10, batch_windows=8, replay_windows=250),
    # HyAR's one critic step for each step of the game.
    **in_section("obs_search", steps=614_400, envs=4, window=64, attacker_turns=2400),
    **in_section(
        "obs_attacker", hidden_size=256, updates=256, batch_windows=4, replay_windows=1562
    ),
    **in_section("obs_attacker", learning_rate=3e-4, td_lambda=0.0, target_rate=0.005),
    **in_section("obs_attacker", saturation_cost=0.0, random_share=0.0, redraw_chance=1.0),
    **in_section("obs_attacker", pool_noise=0.0),
    **in_section("hyar", latent_size=64, hidden_size=256, layers=2, kl_weight=0.5),
    **in_section("hyar", warm_up_turns=1000, warm_up_updates=10_000, warm_up_learning_rate=1e-4),
    **in_section("hyar", calibration_size=5000),
}

# It plays the games of a whole population, and replays as much.
ONE_ATTACKER = in_section("attacker", replay_windows=128, batch_windows=64)
# ROMANCE's attackers give way to untrained ones at this chance, so the baselines' do too.
RESTARTS = in_section("attacker", restart_chance=0.05)
BASELINES = {
    "rarl": RESTARTS | in_section("attacker", replay_windows=128, batch_windows=32),
    "rap": RESTARTS,
}
# ROMAO's attacker starts each generation with an empty replay, so generations are few and long.
OBSERVATIONS = in_section("harden", attacker_turns=64, team_turns=64)
REAL_GAME_OBSERVATIONS = in_section("harden", attacker_turns=256, team_turns=256)
# ROMAO's 30M steps in 25 rounds.
PAPER_OBSERVATIONS = {
    **in_section("harden", steps=30_720_000, attacker_turns=2400, team_turns=2400, updates=4),
    **in_section("harden", learning_rate=5e-4, replay_windows=5000, max_grad_norm=10.0),
    **in_section("harden", target_every=50, epsilon_start=0.05, epsilon_end=0.05),
}
# WALL's agents do not explore, and are told the action that they chose.
PAPER_WALL = {
    **in_section("harden", steps=3_000_000, attacker_turns=1, team_turns=49, updates=4),
    **in_section("harden", learning_rate=5e-4, replay_windows=5000, max_grad_norm=10.0),
    **in_section("harden", target_every=50, epsilon_start=0.0, epsilon_end=0.0),
    "team.last_action": "chosen",
}

# A league's team draws its actions, so that a planner cannot pick out its one losing future.
LEAGUE = {"radius": 4.0, "team.temperature": 1.0, "ppo.entropy_weight": 0.02}
LEAGUE_SCHEDULE = in_section("harden", steps=33_554_432, envs=128, team_turns=32)
# Q-values lie far closer together than logits.
Q_TEMPERATURE = 0.03
LEAGUE_Q_LEARNING = {"team.temperature": Q_TEMPERATURE, "harden.batch_windows": 32}

SMOKE = {
    **in_both_stages(steps=1024, envs=8, window=16, team_turns=2, updates=1),
    **in_both_stages(batch_windows=8, replay_windows=32, epsilon_steps=512),
    **in_section("harden", steps=2048, attacker_turns=2),
    **in_section("search", steps=1024, envs=8, window=16, attacker_turns=2),
    **in_section("obs_search", steps=1024, envs=8, window=16, attacker_turns=2),
    **in_section("attacker", updates=1, batch_windows=2, replay_windows=8),
    **in_section("obs_attacker", updates=2, batch_windows=2, replay_windows=16, pool_size=2),
    **in_section("hyar", warm_up_turns=1, warm_up_updates=2, calibration_size=32),
    **in_section("archive", size=4, episodes=2),
    **in_section("log", points=2, episodes=8, final_episodes=16, map_updates=2),
    **{"log.planner_episodes": 8, "max_effort": 1},
}


def preset_values(chosen: RunSettings) -> Values:
    """The values that the chosen preset sets, for the chosen environment and kind of attack."""
    family, _, map_name = chosen.env.partition("/")
    values: Values = {"budget": PAPER_BUDGETS[map_name]} if map_name in PAPER_BUDGETS else {}
    if chosen.preset == "paper":
        rate = 4e-4 if map_name in ("2s3z", "3m", "3s_vs_3z") else 2e-4
        # SMAC as the authors ran it does not flag a time-out; the grid does.
        values |= PAPER | {"harden.learning_rate": rate, "bootstrap_time_outs": not map_name}
        if isinstance(chosen, AuditSettings):  # It wants the strongest attackers.
            values |= in_section("attacker", learning_share=1.0, smoothing=0.0)
        if "rarl" in chosen.methods.values():  # It replays as much as a population.
            values |= in_section("attacker", batch_windows=32, replay_windows=1000)
        if "wall" in chosen.methods.values():  # Its authors train against three waves on 2s3z.
            values |= PAPER_WALL | ({"budget": 21} if map_name == "2s3z" else {})
        return values | (PAPER_OBSERVATIONS if "observations" in chosen.methods else {})
    values |= TUNED.get(family, {}) | TUNED.get(chosen.env, {})
    if isinstance(chosen, TrainSettings):
        values |= learner_spec(chosen.learner_base or chosen.learner).defaults
        values |= BASELINES.get(chosen.method, {})
    values |= REAL_GAME if family == "smac" and not getattr(chosen, "in_simulator", False) else {}
    generator = getattr(chosen, "generator", "")
    values |= {"pba": RESTARTS, "ata": RESTARTS | ONE_ATTACKER}.get(generator, {})
    if isinstance(chosen, TrainSettings) and chosen.method == "league":
        is_q_learning = "ppo" in learner_spec(chosen.learner_base or chosen.learner).unused
        values |= LEAGUE | (LEAGUE_Q_LEARNING if is_q_learning else {})
        values |= LEAGUE_SCHEDULE if family != "smac" else {}
    elif "observations" in chosen.methods:
        values |= REAL_GAME_OBSERVATIONS if family == "smac" else OBSERVATIONS
    return values | {"smoke": SMOKE, "quick": QUICK}.get(chosen.preset, {})
