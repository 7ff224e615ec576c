import json

import pytest

from audition.evaluation.jobs import ProfileJob
from audition.settings import Settings
from tests.support.scripted import Raw, scripted, with_client


def answer(request):
    if request.get("stream"):
        return Raw(200, "data: [DONE]\n\n")
    return Raw(200, json.dumps({"usage": {"prompt_tokens": 16}}))


@pytest.mark.parametrize(("max_requests", "steps"), [(1, [1]), (6, [1, 3, 4]), (64, [1, 3, 5])])
def test_a_profile_leaves_a_service_room_for_its_users(max_requests, steps):
    settings = Settings(
        evaluation={"profile_step_seconds": 0.01, "profile_max_callers": 5},
        serving={"max_requests": max_requests},
    )
    with scripted(answer) as server:
        job = ProfileJob.of(server.url, "model", settings)
        report = with_client(server.url, lambda client: job.measure(client, workspace=None))
    assert [row.batch_size for row in report.latencies] == steps


def test_by_default_a_profile_goes_well_past_a_hundred_callers():
    assert ProfileJob.of("", "model", Settings()).settings.profile_max_callers > 150
