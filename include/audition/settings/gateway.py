"""`AUDITION_GATEWAY_*`: the API that apps call."""

from pydantic import Field, PositiveFloat, PositiveInt

from audition.settings.group import SettingsGroup


class GatewaySettings(SettingsGroup):
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = Field(8081, ge=1, le=65535)
    """The port to listen on."""
    requests_per_second: PositiveFloat = 1000
    """What one API key may send to one gateway. It may save up ten seconds' worth."""
    max_request_bytes: PositiveInt = 2**20
    """The largest request body."""
    max_calls_per_model: PositiveInt = 512
    """How many calls one gateway has under way to one model. It bounds what a frozen one costs."""
    chat_timeout_seconds: PositiveFloat = 300
    """How long a chat waits for a model that sends nothing."""
