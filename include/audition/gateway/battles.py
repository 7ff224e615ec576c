"""The routes of a battle and its vote."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request

from audition.arena.voting import Ballot
from audition.errors import Unavailable
from audition.gateway.errors import REGISTRY_AWAY
from audition.gateway.state import Gateway
from audition.submission.battles import AppVote, BattleRequest, BlindBattle, Receipt
from audition.web import while_connected


def routes(gateway: Gateway) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/battles")
    async def start_battle(body: BattleRequest, request: Request) -> BlindBattle:
        """Two models' replies to a conversation, in random order and without their names."""
        if not gateway.directory.registry_up:  # the replies could not be stored
            raise Unavailable(*REGISTRY_AWAY)
        listing = await gateway.directory.having(lambda listing: listing.roster.shares)
        return await while_connected(request, gateway.referee.start(listing.roster, body))

    @router.post("/v1/battles/{battle_id}/vote")
    async def vote(
        battle_id: str, body: AppVote, app: Annotated[str, Depends(gateway.access.admit)]
    ) -> Receipt:
        """A battle's one vote. It is stored before it is acknowledged, and safe to send again."""
        voter = f"app:{app}:{body.voter}"  # two apps may each have a user 1
        receipt = await gateway.ballots.cast(Ballot(battle_id, body.winner, voter))
        gateway.metrics.votes.labels(receipt.winner, str(receipt.counted).lower()).inc()
        return receipt

    return router
