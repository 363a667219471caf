"""How each environment and preset departs from the defaults in `schema`."""

from typing import Any

Values = dict[str, Any]
"""Settings by dotted name, such as {"harden.steps": 1e6}."""

PAPER_BUDGETS = {"3m": 4, "8m": 5, "1c3s5z": 6}  # The paper's other maps have the default, 8.


def _both_stages(**values: Any) -> Values:
    return {f"{stage}.{name}": values[name] for stage in ("pretrain", "harden") for name in values}


def _section(section: str, **values: Any) -> Values:
    return {f"{section}.{name}": value for name, value in values.items()}


# Multi-step targets charge a catch with the teammates' later exploration, and fast-falling
# exploration never finds one; either way the team learns to stand still.
PREDATOR_PREY = {
    **_both_stages(td_lambda=0.0),
    **_section("pretrain", learning_rate=1e-3, epsilon_steps=1_000_000),
    **_section("harden", steps=2_097_152, learning_rate=5e-4),
    **_section("archive", episodes=4),
}
# As in the papers, running out of time is a loss. Otherwise a team can learn to hide for ever.
SMAC = {"bootstrap_time_outs": False}
# A quarter of the games and four times the turns: the same steps and updates on 8 processes.
REAL_GAME = {
    **_section("pretrain", envs=8, team_turns=64, updates=1, target_every=4),
    **_section("harden", envs=8, team_turns=64, attacker_turns=64, updates=2, target_every=4),
    **_section("search", envs=8, attacker_turns=256),
    **_section("attacker", updates=2),
    **_section("log", episodes=32, final_episodes=256),
}
TUNED: dict[str, Values] = {
    "smac-sim": SMAC,
    "smac": SMAC | REAL_GAME,
    "predator-prey": PREDATOR_PREY,
    # A window grows with the square of the armies: keep the replay near 1 GB a seed.
    "smax/25m": _both_stages(replay_windows=512),
    "smax/27m_vs_30m": _both_stages(replay_windows=384),
    "smax/smacv2_20_units": _both_stages(replay_windows=768),
}

# A window of 64 steps stands in for one of the paper's episodes.
PAPER = {
    **_both_stages(
        envs=4, window=64, optimizer="rmsprop", final_rate_share=1.0, td_lambda=0.0, target_rate=1.0
    ),
    **_both_stages(batch_windows=32),
    **_section("pretrain", steps=2_000_000, team_turns=50, updates=4, target_every=50),
    **_section("pretrain", learning_rate=5e-4, replay_windows=5000, epsilon_steps=50_000),
    **_section("harden", steps=800 * 6 * 4 * 64, attacker_turns=3, team_turns=3, updates=10),
    **_section("harden", replay_windows=8000, max_grad_norm=5.0),
    **_section("harden", epsilon_start=0.1, epsilon_end=0.02, epsilon_steps=8000),
    **_section("search", steps=800 * 3 * 4 * 64, envs=4, window=64, attacker_turns=3),
    **_section("attacker", layers=1, smoothing=0.02, optimizer="rmsprop", learning_rate=2e-4),
    **_section("attacker", td_lambda=0.0, target_rate=0.005, learning_share=500 / 800),
    **_section("attacker", updates=10, batch_windows=8, replay_windows=250),
}

SMOKE = {
    **_both_stages(steps=1024, envs=8, window=16, team_turns=2, updates=1),
    **_both_stages(batch_windows=8, replay_windows=32, epsilon_steps=512),
    **_section("harden", steps=2048, attacker_turns=2),
    **_section("search", steps=1024, envs=8, window=16, attacker_turns=2),
    **_section("attacker", updates=1, batch_windows=2, replay_windows=8),
    **_section("archive", size=4, episodes=2),
    **_section("log", points=2, episodes=8, final_episodes=16),
}


def preset_values(preset: str, env: str, is_audit: bool) -> Values:
    """The values that `preset` sets on `env`."""
    family, _, map_name = env.partition("/")
    values: Values = {"budget": PAPER_BUDGETS[map_name]} if map_name in PAPER_BUDGETS else {}
    if preset == "paper":
        rate = 4e-4 if map_name in ("2s3z", "3m", "3s_vs_3z") else 2e-4
        # SMAC as the authors ran it does not flag a time-out; the grid does.
        values |= PAPER | {"harden.learning_rate": rate, "bootstrap_time_outs": not map_name}
        # An audit wants the strongest attackers, so they learn to the end.
        in_audits = _section("attacker", learning_share=1.0, smoothing=0.0)
        return values | (in_audits if is_audit else {})
    return (
        values | TUNED.get(family, {}) | TUNED.get(env, {}) | (SMOKE if preset == "smoke" else {})
    )
