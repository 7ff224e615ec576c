"""Alerts for the operator: raised as often as the trouble is seen, and sent once."""

from collections.abc import Collection, Sequence
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from audition.registry.columns import now
from audition.registry.tables import Alert


def raise_alert(
    session: Session, key: str, message: str, *, grace: timedelta = timedelta()
) -> None:
    """It opens only if it is not resolved within `grace`."""
    if alert := session.get(Alert, key):
        alert.message = message
    else:
        session.add(Alert(key=key, message=message, raised_at=now() + grace))


def resolve(session: Session, prefix: str, *, still_open: Collection[str] = ()) -> None:
    """Forget alerts whose trouble is over, so that its return is news again."""
    under_prefix = Alert.key.startswith(prefix, autoescape=True)
    session.execute(delete(Alert).where(under_prefix, Alert.key.not_in(still_open)))


def open_alerts(session: Session) -> Sequence[Alert]:
    due = select(Alert).where(Alert.raised_at <= now())
    return session.scalars(due.order_by(Alert.raised_at)).all()
