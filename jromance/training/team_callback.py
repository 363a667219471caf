"""The callback of a team in training."""

from jromance.attacks.base import NO_ATTACK
from jromance.evaluation.descriptors import action_descriptors, pool_descriptors
from jromance.evaluation.evaluator import Opponent
from jromance.evaluation.preparation import prepare, ready_made
from jromance.evaluation.recorder import Outcome, ResultRecorder, is_slow
from jromance.loading.saved import pack
from jromance.settings.kinds import Kind
from jromance.settings.resolution import in_effect
from jromance.training.callback import Callback, LogPoint
from jromance.training.compiled_stage import Snapshot
from jromance.training.progress import Progress
from jromance.utils.types import Params


class TeamCallback(Callback):
    def log(self, point: LogPoint) -> str:
        plan, snapshot = self.plan, point.snapshot
        method = plan.stages[point.stage].method

        def test(prefix: str, opponent: Opponent, team: Params = snapshot.team) -> str:
            episodes = plan.settings.log.episodes
            opponent = prepare(self.evaluator, team, opponent, plan.limits, episodes)
            return self.note(
                point, prefix, self.evaluator.play(team, opponent, plan.limits, episodes, "log")
            )

        score = test("", Opponent(NO_ATTACK))
        if method.attack is not NO_ATTACK:
            own = Opponent(method.test_attack, snapshot.tested_attackers)
            score += f", attacked {test('attacked', own)}"
            if method.tests_earlier_team:
                test("exposed", own, point.earlier_team)
        if plan.log_attack:
            score += f", unseen {test('unseen', plan.log_attack)}"
        self.record(point, point.steps)
        return score

    def end_stage(self, index: int, snapshot: Snapshot, steps: int) -> None:
        self._last, self._steps = snapshot, steps

    def conclude(self, progress: Progress) -> Outcome:
        plan, last, evaluator = self.plan, self._last, self.evaluator
        stage, log = plan.stages[-1], plan.settings.log
        kind: Kind = "observations" if stage.method.attack.uses_radius else "actions"
        opponents, kept, descriptors = dict(plan.opponents), None, []
        evaluator.expect(last.team, ready_made(opponents.values()), plan.limits)
        if last.saved_attackers is not None:
            own = Opponent(stage.method.test_attack, last.saved_attackers)
            ranking = evaluator.rank(last.team, own, plan.limits, log.episodes)
            kept = ranking.best(plan.settings.keep(kind))
            opponents["own"] = own._replace(attacker_set=kept, trained_against=True)
            if kind == "actions":
                descriptors = action_descriptors(evaluator, ranking)
            elif "log.map_updates" in in_effect(plan.settings):
                descriptors = pool_descriptors(
                    evaluator, last.first_team, own, plan.limits, log.map_updates
                )
        elif "method" in plan.part_ids and stage.method.attack.threat:
            own = Opponent(stage.method.test_attack, last.tested_attackers)
            opponents["own"] = own._replace(trained_against=True)
        teams = {"before": last.first_team, "after": last.team}
        recorder = ResultRecorder(evaluator)
        for when, team in (teams if stage.name == "harden" else {"pre-trained": last.team}).items():
            for name, opponent in opponents.items():
                episodes = log.planner_episodes if is_slow(opponent) else log.final_episodes
                opponent = prepare(evaluator, team, opponent, plan.limits, episodes)
                recorder.keep(
                    recorder.test(team, name, opponent, plan.limits, episodes, {"team": when})
                )
        arrays = pack(last.team, {kind: kept}, self._steps, self.counts.get("extra_steps"))
        return recorder.outcome(arrays, attackers=descriptors)
