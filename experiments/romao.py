"""ROMAO (anonymous authors). Teams train at radius 10."""

from experiments.declaring import DEFENSES, Experiment, Test, methods

MAPS = ("2s3z", "3m", "3s_vs_5z", "5m_vs_6m")
MODES = ("obs-mode1", "obs-mode2", "obs-mode3")
STRONGER = ("pgd", "planner-obs")
FOUR = methods("vanilla", "random-obs", "one-agent", "romao")
THREE = methods("vanilla", "random-obs", "romao")

EXPERIMENTS = {
    **{
        f"romao-table-{number}": Experiment(
            f"Table {number}: radius {radius}", MAPS, FOUR, (Test(("none", *MODES), radius=radius),)
        )
        for number, radius in enumerate((5, 2, 10, 20), 1)
    },
    "romao-table-1-extended": Experiment(
        "Table 1, with stronger attacks and the controls",
        (*MAPS, "predator-prey"),
        FOUR | methods("random-sparse"),
        (
            Test(("none", *MODES, *STRONGER), radius=5),
            Test(STRONGER, radius=0.5),
            *(Test(("obs-mode3", "pgd"), radius=5, defense=name) for name in DEFENSES),
        ),
    ),
    "romao-predator-prey": Experiment(
        "Figure 3: predator-prey", ("predator-prey",), THREE, (Test(("none", *MODES), radius=5),)
    ),
    "romao-pool": Experiment(
        "Figure 4: the alternating curve and the pool's map",
        ("5m_vs_6m",),
        {"romao": {"method": "romao", "log.points": 32}},
        (Test(("none", *MODES), radius=10),),
    ),
    "romao-defense": Experiment(
        "Figure 5a: the defense module",
        ("5m_vs_6m",),
        THREE,
        tuple(Test(("none", *MODES), radius=10, defense=name) for name in ("", "defended")),
    ),
    "romao-radius": Experiment(
        "Figure 5b: test radii",
        ("5m_vs_6m",),
        THREE,
        tuple(
            Test(("obs-mode1", "obs-mode2"), radius=radius) for radius in (0, 5, 10, 20, 50, 100)
        ),
    ),
}
