"""What the gateway adds to a chat, and how many votes it takes, on PostgreSQL with fsync on.

    python -m benchmarks.gateway

The model is a server that answers at once, so that only the gateway is in the difference. Load,
gateway, model and database share the machine.
"""

import asyncio
import json
from multiprocessing import Process
from statistics import median, quantiles
from time import perf_counter

import aiohttp
import uvicorn

from audition.backends.local import free_port
from audition.registry.database import Registry
from tests.support.arena import deploy, open_battles, stored_votes
from tests.support.gateway import bearer, gateway_process, new_key
from tests.support.postgres import running_postgres

CHATS = 500
VOTES = {1: 500, 16: 4000, 64: 8000}
"""By the number of callers."""
TURN = {"role": "user", "content": "Tell me what you saw from the lighthouse last night. " * 4}


async def instant_model(scope, receive, send):
    while (message := await receive()).get("more_body"):
        pass
    if b'"slow"' in message["body"]:
        await asyncio.sleep(1)
    reply = {"choices": [{"message": {"role": "assistant", "content": "A ship. " * 30}}]}
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": json.dumps(reply).encode()})


def instant_model_url():
    options = {"port": free_port(), "log_level": "error", "lifespan": "off"}
    Process(target=uvicorn.run, args=[instant_model], kwargs=options, daemon=True).start()
    return f"http://127.0.0.1:{options['port']}"


async def post(http, url, body):
    started = perf_counter()
    async with http.post(url, json=body, raise_for_status=True) as response:
        await response.read()
    return 1000 * (perf_counter() - started)


async def chats(http, model_url, gateway_url, model, turns):
    body, path = {"model": model, "messages": [TURN] * turns}, "/v1/chat/completions"
    rounds = [
        [await post(http, url + path, body) for url in (model_url, gateway_url)]
        for _ in range(CHATS)
    ]
    added = [through - direct for direct, through in rounds]
    print(
        f"a chat of {turns} turns: the gateway adds {median(added):.2f} ms at the median,", end=" "
    )
    print(f"{quantiles(added, n=100)[-1]:.2f} ms at the 99th percentile")


async def crowd(http, url, model, callers=200):
    """The median time of a chat that takes the model a second, with many under way at once."""
    body = {"model": model, "messages": [TURN] * 10, "stop": "slow"}

    async def caller(number):
        await asyncio.sleep(number / callers)
        return [await post(http, f"{url}/v1/chat/completions", body) for _ in range(5)]

    times = await asyncio.gather(*map(caller, range(callers)))
    return median(each for own in times for each in own)


async def votes(http, gateway_url, battles, callers):
    waiting, times = iter(battles), []

    async def caller():
        for battle in waiting:
            ballot = {"winner": "a", "voter": battle[:4]}
            times.append(await post(http, f"{gateway_url}/v1/battles/{battle}/vote", ballot))

    started = perf_counter()
    await asyncio.gather(*(caller() for _ in range(callers)))
    rate = len(times) / (perf_counter() - started)
    print(f"{callers} callers: {rate:,.0f} votes a second, median {median(times):.1f} ms")


async def measure(registry, model_url, gateway_url, models):
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(
        headers=bearer(new_key(registry)), connector=connector
    ) as http:
        for turns in (10, 100):
            await chats(http, model_url, gateway_url, models[0], turns)
        direct, through = [await crowd(http, url, models[0]) for url in (model_url, gateway_url)]
        print(f"200 chats at once: the gateway adds {through - direct:.2f} ms at the median")
        body = {"messages": [TURN] * 10}
        times = [await post(http, f"{gateway_url}/v1/battles", body) for _ in range(CHATS)]
        print(f"a battle, stored: {median(times):.2f} ms at the median")
        for callers, count in VOTES.items():
            each = (open_battles(registry, *models[n : n + 2], count // 4) for n in range(4))
            battles = sorted(battle for ids in each for battle in ids)
            await votes(http, gateway_url, battles, callers)
    print(f"{sum(VOTES.values()):,} votes acknowledged, {stored_votes(registry):,} stored")


if __name__ == "__main__":
    model_url = instant_model_url()
    with running_postgres(durable=True) as postgres:
        registry = Registry.open(database_url := postgres.new_database())
        models = [deploy(registry, "model", model_url) for _ in range(8)]
        with gateway_process(database_url, AUDITION_GATEWAY_REQUESTS_PER_SECOND=1e6) as gateway:
            asyncio.run(measure(registry, model_url, gateway.url, models))
