"""Every setting, read once from `AUDITION_*` variables.

A group's settings carry its name: `settings.gateway.port` is `AUDITION_GATEWAY_PORT`.
"""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, AnyHttpUrl, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from audition.errors import Problem, Rejected
from audition.settings.arena import ArenaSettings
from audition.settings.evaluation import EvaluationSettings
from audition.settings.gateway import GatewaySettings
from audition.settings.kubernetes import KubernetesSettings
from audition.settings.lifecycle import LifecycleSettings
from audition.settings.quantization import QuantizationSettings
from audition.settings.serving import ServingSettings


def _split_at_commas(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _bare_token(value: object) -> object:
    if isinstance(value, str) and not re.fullmatch(r"[!-~]+", value := value.strip()):
        raise ValueError("a token is ASCII, with no spaces or curly quotes")
    return value


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="AUDITION_",
        env_nested_delimiter="_",
        env_nested_max_split=1,
        env_ignore_empty=True,
        use_attribute_docstrings=True,
        frozen=True,
    )

    home: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] = Path(
        "~/.audition"
    )
    """Where local state lives."""
    url: AnyHttpUrl | None = None
    """The Airflow that the CLI talks to. Unset, it is the local stack."""
    token: Annotated[SecretStr, BeforeValidator(_bare_token)] | None = None
    """An Airflow access token for that URL."""
    backend: Literal["local", "kubernetes"] = "local"
    """Where jobs and services run."""
    database_url: SecretStr | None = None
    """The registry, as an SQLAlchemy URL. Unset, it is an SQLite file in the home."""
    store_url: str | None = None
    """The store: `s3://bucket/prefix` or a folder. Unset, it is a folder in the home."""
    s3_connection: str | None = None
    """The Airflow connection for S3, such as `audition_s3`. Unset, boto3 finds its own keys."""
    hub_connection: str | None = None
    """The Airflow connection for the Hub, such as `audition_hub`. Unset, `HF_TOKEN` is used."""
    alerts_connection: str | None = None
    """The Airflow connection for alerts, such as `audition_alerts`. Unset, they are only logged."""
    allowed_roots: Annotated[list[str], NoDecode, BeforeValidator(_split_at_commas)] = []
    """Folders and `s3://` prefixes that submissions may read, separated by commas."""
    device: Literal["cpu", "cuda"] | None = None
    """What models run on. Unset, it is `cpu` locally and `cuda` on Kubernetes."""
    slots: int | None = Field(None, ge=1)
    """How many GPUs Audition may hold. Unset, 1 on Kubernetes, and locally what memory allows."""
    slot_memory_gib: float | None = Field(None, gt=0)
    """The memory of one slot. Unset, it is 80 on Kubernetes and 2 locally."""

    lifecycle: LifecycleSettings = LifecycleSettings()
    quantization: QuantizationSettings = QuantizationSettings()
    serving: ServingSettings = ServingSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    arena: ArenaSettings = ArenaSettings()
    gateway: GatewaySettings = GatewaySettings()
    kubernetes: KubernetesSettings = KubernetesSettings()

    @property
    def registry_location(self) -> str:
        if self.database_url:
            return self.database_url.get_secret_value()
        return f"sqlite:///{self.home / 'registry.db'}"

    @property
    def store_location(self) -> str:
        return self.store_url or str(self.home / "store")


def load_settings() -> Settings:
    """Read the environment. A bad value is reported by its variable and never echoed."""
    remedy = "Correct or unset the variable; docs/settings.md lists them all."
    try:
        return Settings()
    except SettingsError as error:
        raise Rejected(f"A setting is not valid JSON: {error}.", remedy) from None
    except ValidationError as error:
        raise Rejected.of(
            Problem(
                f"{item['msg']}.", remedy, "_".join(map(str, ("AUDITION", *item["loc"]))).upper()
            )
            for item in error.errors()
        ) from None
