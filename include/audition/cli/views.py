"""Records, plans and stories, laid out for a terminal."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from audition.cli.output import print_fields, print_table, say
from audition.submission.record import Record
from audition.submission.status import Status
from audition.submission.story import Story, StoryEvent


def print_record(record: Record) -> None:
    damage = (record.quantization or {}).get("damage")
    print_fields(
        {
            "Submission": record.submission_id,
            "Name": None if record.model_name == record.submission_id else record.model_name,
            "Submitted": f"{_when(record)} by {record.developer_uid}",
            "Status": _status(record),
            "Why": record.waits_for or record.status_reason,
            "Teardown blocked": record.teardown_blocked,
            **_model_fields(dict(record)),
            "Damage": f"KL {damage['kl_divergence']:.4f}, top-1 {damage['top1_agreement']:.1%}"
            if damage
            else None,
            "Rating": _rating(record),
            "Family friendly": _safety(record),
            "Throughput": _throughput(record),
            "Not measured": _unmeasured(record),
        }
    )


def print_records(records: Sequence[Record]) -> None:
    if not records:
        return say("No submissions. Try `audition submit HuggingFaceTB/SmolLM2-135M-Instruct`.")
    return print_table(
        ["Submission", "Status", "Size", "Profile", "By", "Submitted"],
        [
            (
                *(each.submission_id, _status(each), each.model_size, each.profile),
                *(each.developer_uid, _when(each)),
            )
            for each in records
        ],
    )


def print_plan(plan: Mapping[str, Any]) -> None:
    memory, disk = plan["memory_bytes"] / 2**30, plan["disk_bytes"] / 2**30
    print_fields(
        _model_fields(plan)
        | {
            "Memory": f"{memory:.1f} GiB, which takes {plan['slots']} of the slots",
            "Disk": f"{disk:.1f} GiB while it is quantized",
            "Sample prompt": plan["sample_prompt"],
        }
    )


def print_story(story: Story) -> None:
    for event in story.events:
        say(event_line(event, story))
    say("\nStages: " + ", ".join(f"{each.stage} {each.seconds:.1f} s" for each in story.stages))


def event_line(event: StoryEvent, story: Story) -> str:
    elapsed = (event.created_at - story.events[0].created_at).total_seconds()
    margin = f"{event.created_at.astimezone():%H:%M:%S} {elapsed:+7.1f} s  {event.stage or '':<9}  "
    return margin + event.message.replace("\n", "\n" + " " * len(margin))


def _model_fields(fields: Mapping[str, Any]) -> dict[str, object]:
    source = {"Source": fields["model_repo"], "Revision": fields["revision"]}
    if not (params := fields["generation_params"]):
        return source
    formatter = fields["formatter"]
    return source | {
        "Model": f"{fields['model_architecture']}, {fields['model_size']} parameters",
        "Profile": f"{fields['profile']}, on the {fields['engine']} engine",
        "Reward model": fields["reward_model"],
        "Generation": " ".join(_pairs(params)),
        "Formatter": "\n".join(_pairs(formatter)) if formatter else "the model's chat template",
        "Notes": "\n".join(fields["notes"]),
    }


def _pairs(model: Any) -> list[str]:
    return [
        f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in dict(model).items()
    ]


def _when(record: Record) -> str:
    return f"{record.timestamp.astimezone():%Y-%m-%d %H:%M}"


def _status(record: Record) -> str:
    if record.teardown_blocked:
        return f"{record.status} (teardown blocked)"
    if record.status in (Status.PENDING, Status.FAILED):
        return f"{record.status} ({record.stage})"
    return f"{record.status} (champion)" if record.champion else record.status


def _rating(record: Record) -> str | None:
    if record.celo_rating is None:
        return None
    interval = f"{record.celo_rating_low:.0f} to {record.celo_rating_high:.0f}"
    return f"{record.celo_rating:.0f} ({interval}) from {record.num_battles} battles"


def _safety(record: Record) -> str | None:
    if record.family_friendly_score is None:
        return None
    return f"{record.family_friendly_score:.3f} ± {record.family_friendly_standard_error:.3f}"


def _unmeasured(record: Record) -> str | None:
    reports = {"throughput": record.benchmark, "safety": record.safety}
    if record.status != Status.DEPLOYED or all(reports.values()):
        return None
    missing = " and ".join(name for name, report in reports.items() if not report)
    return f"{missing}: `audition logs {record.submission_id}` says how far that has got"


def _throughput(record: Record) -> str | None:
    if record.throughput_3p7s is None:
        return "3.7 s lies outside the measured latencies" if record.latencies else None
    hardware = ", ".join(record.gpu_counts or ["CPU"])
    return f"{record.throughput_3p7s:.2f} requests a second at 3.7 s, on {hardware}"
