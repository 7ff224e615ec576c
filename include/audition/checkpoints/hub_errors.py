"""What a failure of the Hub's client means, and who can act on it."""

import re

from huggingface_hub import errors
from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

from audition.errors import AuditionError, Blocked, NotFound, Rejected, Unavailable


def explain(error: BaseException, repo: str, revision: str | None) -> AuditionError:
    """The library's own message is never quoted, since it may hold a signed URL."""
    if isinstance(error, errors.HFValidationError):
        return Rejected(
            f"{repo} is not a repo id.", "Give owner/name, an absolute folder or an s3:// prefix."
        )
    if isinstance(error, errors.OfflineModeIsEnabled):
        return Blocked(
            f"{repo} cannot be looked up while HF_HUB_OFFLINE is set.",
            "Unset it, or name a folder that holds the model.",
        )
    if isinstance(error, errors.HfHubHTTPError):
        return _of_access(error, repo) or _of_repo(error, repo, revision) or _of_hub(error, repo)
    cause = getattr(error, "strerror", None) or type(error).__name__
    return Unavailable(
        f"{repo} could not be fetched from the Hub: {cause}.",
        "Check the network and the free disk space, and try again.",
    )


def _of_access(error: errors.HfHubHTTPError, repo: str) -> AuditionError | None:
    # The library takes an expired token for a missing repo.
    if re.search("Invalid credentials|is expired", _said(error)):
        return Blocked("The Hub refused Audition's token.", "Set HF_TOKEN to a valid one.")
    if isinstance(error, errors.EgressLimitError):
        return Blocked(
            f"{repo} cannot be downloaded: the account behind HF_TOKEN has used up its allowance.",
            "Raise the account's egress allowance on the Hub, or use another token.",
        )
    return None


def _of_repo(error: errors.HfHubHTTPError, repo: str, revision: str | None) -> Rejected | None:
    if isinstance(error, errors.GatedRepoError):
        return Rejected(
            f"{repo} is gated, and Audition's Hub token has no access to it.",
            "Accept its terms with the account behind HF_TOKEN, or submit a copy.",
        )
    if isinstance(error, errors.DisabledRepoError):
        return Rejected(f"The Hub has disabled {repo}.", "Submit another model.")
    if isinstance(error, errors.RevisionNotFoundError):
        return NotFound(f"{repo} has no revision {revision}.", "Name a branch, a tag or a commit.")
    if error.response.status_code in (401, 404):  # it does not say whether a private repo exists
        at = f" at {revision}" if revision else ""
        return NotFound(
            f"{repo}{at} was not found on the Hub, or is private.",
            "Check the spelling. A private repo needs an HF_TOKEN that can read it.",
        )
    return None


def _of_hub(error: errors.HfHubHTTPError, repo: str) -> AuditionError:
    status = error.response.status_code
    cause = f"The Hub answered {status} for {repo}. {_said(error)}".strip()
    if status == 403:
        return Blocked(
            cause, "Check that HF_TOKEN may read gated repos, and that no proxy forbids this one."
        )
    limit = parse_ratelimit_headers(error.response.headers)
    if status == 429 and limit and not limit.remaining:
        return Unavailable(
            cause, f"Try again in {limit.reset_in_seconds} s. With HF_TOKEN the limit is higher."
        )
    return Unavailable(cause, "Try again later.")


def _said(error: errors.HfHubHTTPError) -> str:
    return str(error.response.headers.get("X-Error-Message", ""))[:300]
