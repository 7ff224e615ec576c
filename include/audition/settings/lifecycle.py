"""`AUDITION_LIFECYCLE_*`: the queue, deadlines, retries and keep periods."""

from pydantic import PositiveFloat, PositiveInt

from audition.settings.group import SettingsGroup


class LifecycleSettings(SettingsGroup):
    max_pending: PositiveInt = 500
    """How many submissions may be pending. Keep it well under Airflow's `[triggerer] capacity`."""
    job_timeout_seconds: PositiveFloat = 4 * 3600
    """How long one quantization, stress check, profile or score may run."""
    ready_timeout_seconds: PositiveFloat = 1800
    """How long a new service may take to answer."""
    exit_timeout_seconds: PositiveFloat = 300
    """How long deleted pods may take to exit before their teardown is parked."""
    retry_delay_seconds: PositiveFloat = 10
    """The wait before a failed task's first retry. It doubles with each one."""
    parked_retry_seconds: PositiveFloat = 300
    """The wait before a parked teardown's first retry. It doubles, up to six hours."""
    reconcile_interval_seconds: PositiveFloat = 120
    """How often `reconcile` runs."""
    artifact_keep_hours: float = 72
    """How long an artifact that no submission uses is kept for a resubmission."""
