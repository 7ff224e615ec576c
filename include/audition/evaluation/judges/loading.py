"""From the name of a judge to a judge."""

from typing import Any

from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

from audition.checkpoints.sources import Sources
from audition.errors import Rejected
from audition.evaluation.judges.classifier import ClassifierJudge
from audition.evaluation.judges.guard import GuardJudge
from audition.evaluation.judges.judge import Judge
from audition.evaluation.judges.source import naming_the_setting, pin_judge
from audition.serving.hardware import check_device, fastest_float

KINDS: dict[str, tuple[type[Judge], Any]] = {
    "classifier": (ClassifierJudge, AutoModelForSequenceClassification),
    "guard": (GuardJudge, AutoModelForCausalLM),
}


def load_judge(name: str, device: str) -> Judge:
    """No other judge ever stands in: its scores would not mean the same."""
    check_device(device)
    sources = Sources()
    source = pin_judge(name, sources)
    judge, auto_model = KINDS[source.kind]
    disable_progress_bar()
    with naming_the_setting():
        folder = sources.classifier_folder(source.pinned)
        model, loaded = auto_model.from_pretrained(
            folder, dtype=fastest_float(device), trust_remote_code=False, output_loading_info=True
        )
        if missing := loaded["missing_keys"]:
            raise Rejected(f"{name} has no weights for {min(missing)}.", "Name a trained model.")
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        revision = source.pinned.revision or source.pinned.fingerprint
        return judge(model.to(device), tokenizer, revision)
