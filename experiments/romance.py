"""ROMANCE (Yuan et al., AAAI 2023)."""

from experiments.declaring import Audit, Experiment, Settings, Test, methods

MAPS = ("2s3z", "3m", "3s_vs_3z", "8m", "MMM", "1c3s5z")
NAMES = ("vanilla", "random", "rarl", "rap", "romance")
SETTINGS = ("none", "random", "unseen")
SEARCH = {"kind": "actions", "search.steps": 4_194_304}
GENERATORS = ("ega", "ega-no-prior", "pba", "ata", "random")
# Every population from 2 to 6 shares 60 games equally; updates per step stay as they are.
SIXTY_GAMES = {"harden.envs": 60, "hardware": "cpu"}


def varied(
    label: str, setting: str, values: tuple[float, ...], others: Settings | None = None
) -> dict[str, Settings]:
    return {
        f"{label} {value}": {"method": "romance", setting: value} | (others or {})
        for value in values
    }


EXPERIMENTS = {
    "romance-table-1": Experiment(
        "Table 1", MAPS, methods(*NAMES), (Test((*SETTINGS, "authors")),)
    ),
    "romance-table-1-extended": Experiment(
        "Table 1, with WALL, Wolfpack, fresh attackers and the planners",
        MAPS,
        methods(*NAMES, "wall"),
        # On 2s3z, 14 forced actions are the two waves of Wolfpack's own tests.
        (Test((*SETTINGS, "authors")), Test(("wolfpack",), budget=14)),
        {"": Audit(SEARCH, ("wolfpack", "fresh", "planner", "planner-any"))},
    ),
    "romance-table-2": Experiment(
        "Table 2: test budgets",
        ("2s3z",),
        methods(*NAMES),
        tuple(Test(("unseen",), budget) for budget in (6, 7, 8, 9, 10, 11, 12, 14)),
    ),
    "romance-curves": Experiment(
        "Figures 2 and 7: learning curves", MAPS, methods(*NAMES), (Test(("unseen",)),)
    ),
    "romance-attackers": Experiment(
        "Figures 4 and 9: the attackers' quality, diversity and timing",
        MAPS,
        {"pre-trained": {}},
        audits={
            name: Audit(
                {"kind": "actions", "generator": name} | ({} if name == "random" else SEARCH),
                ("five best",),
            )
            for name in GENERATORS
        },
    ),
    "romance-learners": Experiment(
        "Figures 3, 5a and 8: VDN and QPLEX",
        ("2s3z",),
        methods(*NAMES, learner="vdn") | methods(*NAMES, learner="qplex"),
        (Test(SETTINGS),),
    ),
    "romance-alpha": Experiment(
        "Figure 5b: the weight of diversity",
        ("3s_vs_3z",),
        varied("alpha", "attacker.diversity_weight", (0, 0.01, 0.1, 0.5, 1)),
        (Test(SETTINGS),),
    ),
    "romance-archive": Experiment(
        "Table 4: the archive's size",
        ("2s3z",),
        varied("archive", "archive.size", (11, 13, 15, 17, 19)),
        (Test(SETTINGS),),
    ),
    "romance-population": Experiment(
        "Table 5: the population's size",
        ("2s3z",),
        varied("population", "attacker.population", (2, 3, 4, 5, 6), SIXTY_GAMES),
        (Test(SETTINGS),),
    ),
    "romance-budget": Experiment(
        "Table 6: the budget in training",
        ("2s3z",),
        varied("budget", "budget", (6, 7, 8, 9, 10)),
        (Test(SETTINGS, budget=8),),
    ),
}
