"""The logbook of a team in training."""

from typing import Any

from jromance.attacks.base import NO_ATTACK
from jromance.equipping import equip
from jromance.methods.romao import Romao
from jromance.referee import Opponent
from jromance.runs.examining import Examiner, is_slow
from jromance.runs.logbook import Logbook, LogPoint
from jromance.runs.monitor import Monitor
from jromance.runs.portraits import action_portraits, pool_portraits
from jromance.runs.program import Snapshot
from jromance.runs.results import Outcome
from jromance.runs.saved import pack


class TeamLog(Logbook):
    def log(self, point: LogPoint) -> str:
        plan, snapshot = self.plan, point.snapshot
        method = plan.stages[point.stage].method

        def test(prefix: str, opponent: Opponent, team: Any = snapshot.team) -> str:
            episodes = plan.settings.log.episodes
            opponent = equip(self.referee, team, opponent, plan.limits, episodes)
            return self.note(
                point, prefix, self.referee.play(team, opponent, plan.limits, episodes, "log")
            )

        score = test("", Opponent(NO_ATTACK))
        if method.attack is not NO_ATTACK:
            own = Opponent(method.test_attack, snapshot.leaders)
            score += f", attacked {test('attacked', own)}"
            if isinstance(method, Romao):  # The team stands still until its attacker has learned.
                test("exposed", own, point.earlier_team)
        if plan.onlooker:
            score += f", unseen {test('unseen', plan.onlooker)}"
        self.record(point, point.steps)
        return score

    def end_stage(self, index: int, snapshot: Snapshot, steps: int) -> None:
        self._last, self._steps = snapshot, steps

    def conclude(self, monitor: Monitor) -> Outcome:
        plan, last, referee = self.plan, self._last, self.referee
        stage, log, (kind,) = plan.stages[-1], plan.settings.log, plan.settings.methods
        opponents, kept, portraits = dict(plan.opponents), None, []
        if last.roster is not None:
            own = Opponent(stage.method.test_attack, last.roster)
            ranking = referee.rank(last.team, own, plan.limits, log.episodes)
            kept = ranking.best(plan.settings.keep(kind))
            opponents["own"] = own._replace(roster=kept, is_familiar=True)
            if kind == "actions":
                portraits = action_portraits(referee, ranking)
            elif plan.settings.methods[kind] == "romao":
                portraits = pool_portraits(
                    referee, last.first_team, own, plan.limits, log.map_updates
                )
        teams = {"before": last.first_team, "after": last.team}
        examiner = Examiner(referee)
        for when, team in (teams if stage.name == "harden" else {"pre-trained": last.team}).items():
            for name, opponent in opponents.items():
                episodes = log.planner_episodes if is_slow(opponent) else log.final_episodes
                opponent = equip(referee, team, opponent, plan.limits, episodes)
                examiner.keep(
                    examiner.test(team, name, opponent, plan.limits, episodes, {"team": when})
                )
        arrays = pack(last.team, {kind: kept}, self._steps, self.counts.get("extra_steps"))
        return examiner.outcome(arrays, attackers=portraits)
