"""The numbers that can differ between runs in one compiled program."""

_STAGE = (
    "learning_rate",
    "final_rate_share",
    "max_grad_norm",
    "td_lambda",
    "target_rate",
    "epsilon_start",
    "epsilon_end",
)
_BY_SECTION = {
    "pretrain": _STAGE,
    "harden": _STAGE,
    "ppo": ("clip", "entropy_weight"),
    "attacker": (
        "attack_prior",
        "temperature",
        "diversity_weight",
        "learning_rate",
        "max_grad_norm",
        "td_lambda",
        "target_rate",
        "learning_share",
    ),
    "archive": (
        "selection_temperature",
        "newcomers_start",
        "newcomers_end",
        "threshold_start",
        "threshold_end",
    ),
    "obs_attacker": (
        "learning_rate",
        "td_lambda",
        "target_rate",
        "saturation_cost",
        "noise_start",
        "noise_end",
        "random_share",
        "redraw_chance",
        "pool_noise",
    ),
}
SWEEPABLE = (
    *("budget", "radius", "discount", "regularizer_weight"),
    *(f"{section}.{name}" for section, names in _BY_SECTION.items() for name in names),
)
"""They shape no array and choose no branch."""
