"""The battles of one `audition compare`: started ahead, and put to the voter one at a time."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from multiprocessing.pool import ThreadPool

from audition.arena.comparison import Comparison
from audition.cli.output import note
from audition.cli.voters import Quit, Voter
from audition.clients.airflow import AirflowClient
from audition.errors import Rejected, Unavailable
from audition.submission.battles import BlindBattle, Receipt, StagedBattleRequest, Winner

BATTLES_AHEAD = 3
MOST_VOID_IN_A_ROW = 3
PROGRESS_EVERY = 10


class Contest:
    def __init__(self, airflow: AirflowClient, models: Sequence[str]) -> None:
        self._airflow, self._models = airflow, models
        self.receipts: list[Receipt] = []
        self._void = 0
        for model in models:  # before a judge is downloaded for nothing
            if model != "champion" and not airflow.record(model).takes_traffic:
                raise Rejected(f"{model} takes no traffic.", f"`audition show {model}` says why.")

    def run(self, requests: Sequence[StagedBattleRequest], voter: Voter) -> None:
        void_in_a_row = 0
        # Its threads are daemons, so quitting does not wait for battles that nobody will see.
        with ThreadPool(BATTLES_AHEAD) as pool, suppress(Quit):
            starts = (pool.apply_async(self._start, [request, voter]) for request in requests)
            started = deque(islice(starts, BATTLES_AHEAD))
            for number, request in enumerate(requests, 1):
                try:
                    self._vote(request, voter, *started.popleft().get())
                    void_in_a_row = 0
                except Unavailable as error:
                    self._void, void_in_a_row = self._void + 1, void_in_a_row + 1
                    if void_in_a_row == min(MOST_VOID_IN_A_ROW, len(requests)):
                        raise
                    note(f"Battle {number} is void. {error.problems[0].cause}")
                started.extend(islice(starts, 1))
                if number % PROGRESS_EVERY == 0:
                    note(f"{number} of {len(requests)} battles done.")

    def result(self, voter: Voter) -> Comparison:
        return Comparison.of(self.receipts, len(self._models), voter.judge, self._void)

    def _start(
        self, request: StagedBattleRequest, voter: Voter
    ) -> tuple[BlindBattle, Winner | None]:
        body = request.model_dump(exclude_none=True)
        battle = BlindBattle.model_validate(self._airflow.post("/battles", body))
        return battle, _decide(request, voter, battle) if voter.works_ahead else None

    def _vote(
        self, request: StagedBattleRequest, voter: Voter, battle: BlindBattle, winner: Winner | None
    ) -> None:
        if winner := winner or _decide(request, voter, battle):
            vote = {"winner": winner, "judge": voter.judge}
            receipt = self._airflow.post(f"/battles/{battle.id}/vote", vote)
            self.receipts.append(Receipt.model_validate(receipt))


def _decide(request: StagedBattleRequest, voter: Voter, battle: BlindBattle) -> Winner | None:
    return voter.decide(request.messages, battle.reply_a, battle.reply_b)
