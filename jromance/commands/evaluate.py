"""Playing a team under given attacks."""

from collections.abc import Iterable

from jromance.attacks.planner import Planning
from jromance.evaluation.evaluator import EPISODES, PLANNER_EPISODES, Evaluator
from jromance.evaluation.preparation import needs_preparing, prepare, ready_made
from jromance.evaluation.recorder import ResultRecorder
from jromance.loading.attacks import Attacks, attack_ids, identities
from jromance.loading.defense import load_defense
from jromance.loading.environments import playing
from jromance.loading.saved import pack
from jromance.loading.team import LoadedTeam
from jromance.loading.user_code import named
from jromance.settings.schema import EvaluateSettings
from jromance.settings.values import flatten, validate
from jromance.storage.folder import Manifest, claim_folder
from jromance.storage.identity import provenance
from jromance.storage.results import Run, finish
from jromance.utils.paths import PathLike
from jromance.utils.types import Row, Setting, TeamLike


class Rows(list[Row]):
    """Result rows, and the name of the environment that they come from."""

    def __init__(self, rows: Iterable[Row], env: str) -> None:
        super().__init__(rows)
        self.env = env


def evaluate(
    team: TeamLike,
    attacks: Attacks = None,
    defense: PathLike | bool = False,
    out: PathLike | None = None,
    **given: Setting,
) -> Rows:
    """A row per attack and seed, from exactly `episodes` episodes each.

    `team` is a run, a foreign checkpoint or a policy. An attack is the name of a fixed one, a run
    or audit whose attackers are played, the ROMANCE authors' attacker files, or an `Attack`; a
    dictionary names them. `defense` puts the team behind its own defense, or the one in that
    folder. `out` keeps the rows in a folder, for `report`. `given` may set `episodes` and `effort`;
    and `budget`, `radius`, `norm`, `victims`, `last_action`, `env` and `env_options`, which default
    to the run's.
    """
    values = named(flatten(given))
    settings = validate(EvaluateSettings, values)
    one = LoadedTeam.load(team, values)
    if attacks is None:
        opponents = one.finder.usual(one.kinds) | one.own_attackers(one.kinds)
    else:
        opponents = one.finder.find(attacks)
    limits = one.limits(settings, opponents)
    defended = load_defense(one, defense) if defense else None
    policy, params = (
        (defended.policy, defended.params) if defended else (one.team.policy, one.params)
    )
    recorder = ResultRecorder(
        evaluator := Evaluator(one.env, policy, one.seeds), {"defense": True} if defense else {}
    )
    planner_episodes = settings.episodes or PLANNER_EPISODES // (1 if one.env.spec.can_win else 4)

    def examine() -> list[Row]:
        evaluator.expect(params, ready_made(opponents.values()), limits)
        for name, opponent in opponents.items():
            is_planner = isinstance(opponent.attack, Planning)
            episodes = planner_episodes if is_planner else settings.episodes or EPISODES
            opponent = prepare(evaluator, params, opponent, limits, episodes, settings.effort)
            recorder.keep(recorder.test(params, name, opponent, limits, episodes))
        return recorder.tables.get("results", [])

    with playing(one.env):
        if out is None or not opponents:
            return Rows(examine(), one.env_name)
        chosen = {
            "episodes": settings.episodes or EPISODES,
            "attacks": identities(opponents),
            "defense": defended.digest if defended else False,
        }
        if any(map(needs_preparing, opponents.values())):
            chosen |= {"planner_episodes": planner_episodes, "effort": settings.effort}
        manifest = Manifest(
            kind="evaluation",
            settings=one.made.values | limits._asdict() | chosen,
            seeds=one.seeds,
            team_digest=one.digest,
            subject=defended.subject if defended else one.subject,
            attack_ids=attack_ids(opponents),
            **provenance(one.env_name, one.env),
        )
        with claim_folder(out, "evaluation", manifest) as folder:
            if not folder.is_finished:
                examine()
                finish(folder, recorder.outcome(pack(None, {}, 0)))
            return Rows(Run.of(folder).results, one.env_name)
