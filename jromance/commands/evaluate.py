"""Playing teams under given attacks."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence

from jromance.attacks.planner import Planning
from jromance.evaluation.evaluator import EPISODES, PLANNER_EPISODES, Evaluator, Limits, Opponent
from jromance.evaluation.preparation import needs_preparing, prepare, ready_made
from jromance.evaluation.recorder import ResultRecorder
from jromance.loading.attacks import Attacks, attack_facts, attack_ids, identities
from jromance.loading.defense import LoadedDefense, load_defense
from jromance.loading.environments import playing
from jromance.loading.labels import tested_labels
from jromance.loading.saved import pack
from jromance.loading.several import Labels, Lineup
from jromance.loading.team import LoadedTeam
from jromance.loading.user_code import named
from jromance.settings.schema import EvaluateSettings
from jromance.settings.several import SEVERAL, split_limits
from jromance.settings.values import flatten, validate
from jromance.storage.folder import Manifest, claim_folder, require_room_for_runs
from jromance.storage.identity import provenance
from jromance.storage.results import Run, finish
from jromance.utils.paths import PathLike
from jromance.utils.types import Row, Setting, TeamLike, Values


class Rows(list[Row]):
    """Result rows, and the name of the environment that they come from."""

    def __init__(self, rows: Iterable[Row], env: str) -> None:
        super().__init__(rows)
        self.env = env


def evaluate(
    team: TeamLike | Sequence[TeamLike],
    attacks: Attacks = None,
    defense: PathLike | bool = False,
    out: PathLike | None = None,
    *,
    label: Labels = None,
    **given: Setting,
) -> Rows:
    """A row per attack, limit and seed, from exactly `episodes` episodes each.

    `team` is a run, a foreign checkpoint or a policy, or a list or folder of them. An attack is
    the name of a fixed one, a run or audit whose attackers are played, a folder of those, the
    ROMANCE authors' attacker files, or an `Attack`; a dictionary names them. `defense` puts the
    team behind its own defense, or the one in that folder. `out` keeps the rows in a folder, for
    `report`. `label` names the teams, or maps some teams and attacks to their names. `given` may
    set `episodes` and `effort`; and `budget`, `radius`, `norm`, `victims`, `last_action`,
    `temperature`, `env` and `env_options`, which default to the run's. `budget` and `radius` may be
    lists.
    """
    values, lists = split_limits(named(flatten(given)))
    settings = validate(EvaluateSettings, values)
    lineup = Lineup.of(team, attacks, label)
    tests = [
        _Test.of(one, attacks and lineup.attacks_for(one, attacks), defense, settings, lists)
        for one in lineup.load(values)
    ]
    if lineup.is_single:
        return Rows(tests[0].run(out, lineup.entries[0].label), tests[0].team.env_name)
    folders = [None] * len(tests) if out is None else lineup.folders(require_room_for_runs(out))
    manifests = [test.manifest(one.label) for test, one in zip(tests, lineup.entries, strict=True)]
    rows: list[Row] = []
    for test, entry, folder, (env, name, seed) in zip(
        tests, lineup.entries, folders, tested_labels(manifests), strict=True
    ):
        facts = {"label": name, "source": entry.name, "env": env}
        new_seed = {} if seed is None else {"seed": seed}
        rows += [row | facts | new_seed for row in test.run(folder, entry.label)]
    return Rows(rows, ", ".join(dict.fromkeys(test.team.env_name for test in tests)))


@dataclasses.dataclass(frozen=True)
class _Test:
    """One team's part. All are made before any is played, so that bad input is refused early."""

    team: LoadedTeam
    defended: LoadedDefense | None
    opponents: dict[str, Opponent]
    limits: Limits
    lists: Mapping[str, list[float]]
    settings: EvaluateSettings

    @classmethod
    def of(
        cls,
        team: LoadedTeam,
        attacks: Attacks,
        defense: PathLike | bool,
        settings: EvaluateSettings,
        lists: Mapping[str, list[float]],
    ) -> "_Test":
        if attacks is None:
            opponents = team.finder.usual(team.kinds) | team.own_attackers(team.kinds)
        else:
            opponents = team.finder.find(attacks)
        limits = team.limits(settings, opponents)
        defended = load_defense(team, defense) if defense else None
        return cls(team, defended, opponents, limits, lists, settings)

    def run(self, out: PathLike | None, label: str | None) -> list[Row]:
        with playing(self.team.env):
            if out is None or not self.opponents:
                rows = self._play().tables.get("results", [])
                return [row | ({"label": label} if label else {}) for row in rows]
            with claim_folder(out, "evaluation", self.manifest(label)) as folder:
                if not folder.is_finished:
                    finish(folder, self._play().outcome(pack(None, {}, 0)))
                ids, labels = folder.manifest.attack_ids, folder.manifest.attack_labels
                return [
                    row | {"attack": labels.get(ids.get(row["attack"], ""), row["attack"])}
                    for row in Run.of(folder).results
                ]

    @property
    def _planner_episodes(self) -> int:
        usual = PLANNER_EPISODES // (1 if self.team.env.spec.can_win else 4)
        return self.settings.episodes or usual

    def _play(self) -> ResultRecorder:
        one, defended, settings = self.team, self.defended, self.settings
        policy, params = (
            (defended.policy, defended.params) if defended else (one.team.policy, one.params)
        )
        evaluator = Evaluator(one.env, policy, one.seeds)
        recorder = ResultRecorder(evaluator, {"defense": True} if defended else {})
        evaluator.expect(params, ready_made(self.opponents.values()), self.limits)
        for name, opponent in self.opponents.items():
            is_planner = isinstance(opponent.attack, Planning)
            episodes = self._planner_episodes if is_planner else settings.episodes or EPISODES
            for limits in self._limits_for(opponent):
                ready = prepare(evaluator, params, opponent, limits, episodes, settings.effort)
                recorder.keep(recorder.test(params, name, ready, limits, episodes))
        return recorder

    def _limits_for(self, opponent: Opponent) -> list[Limits]:
        """Every combination of the limits that it heeds."""
        heeded = [name for name in self.lists if getattr(opponent.attack, f"uses_{name}")]
        points = itertools.product(*(self.lists[name] for name in heeded))
        changes: list[Values] = [dict(zip(heeded, point, strict=True)) for point in points]
        return [self.limits._replace(**change) for change in changes]

    def manifest(self, label: str | None) -> Manifest:
        one, defended, opponents = self.team, self.defended, self.opponents
        chosen: Values = {
            "episodes": self.settings.episodes or EPISODES,
            "attacks": identities(opponents),
            "defense": defended.digest if defended else False,
        }
        chosen |= {name: self.lists[name] for name in SEVERAL if len(self.lists.get(name, ())) > 1}
        if any(map(needs_preparing, opponents.values())):
            chosen |= {"planner_episodes": self._planner_episodes, "effort": self.settings.effort}
        return Manifest(
            kind="evaluation",
            label=label,
            settings=one.made.values | self.limits._asdict() | chosen,
            seeds=one.seeds,
            team_digest=one.digest,
            subject=defended.subject if defended else one.subject,
            attack_ids=attack_ids(opponents),
            **attack_facts(opponents),
            **provenance(one.env_name, one.env),
        )
