import subprocess
import sys

import psycopg
import pytest
from alembic import command
from sqlalchemy import text

from audition.errors import Blocked, Unavailable
from audition.registry import schema, submissions
from audition.registry.database import Registry

OPEN = """
import sys
from audition.registry.database import Registry
print(Registry.open(sys.argv[1]).instance_id)
"""
DIE_HALFWAY = """
import os
from sqlalchemy import Engine, event

@event.listens_for(Engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if "CREATE TABLE leases" in statement:
        os.kill(os.getpid(), 9)
"""


def test_processes_that_open_a_new_registry_at_once_agree_on_its_identity(database_url):
    command = [sys.executable, "-c", OPEN, database_url]
    racers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    answers = {racer.communicate()[0].strip() for racer in racers}
    assert answers == {Registry.open(database_url).instance_id}


def test_a_migration_that_is_killed_halfway_is_done_again(database_url):
    assert subprocess.run([sys.executable, "-c", DIE_HALFWAY + OPEN, database_url]).returncode == -9
    with Registry.open(database_url).writing() as session:
        assert submissions.add(session, "run", "ada", "a/b", None).id == "a-b_v1"


def test_a_database_newer_than_the_code_is_refused(registry, database_url):
    with registry.writing() as session:
        session.execute(text("UPDATE audition_version SET version_num = '9999'"))
    with pytest.raises(Blocked, match="Upgrade Audition"):
        Registry.open(database_url)


def test_an_outage_is_ours_to_retry_and_shows_no_password(postgres):
    url = postgres.new_database().replace("audition@", "audition:hunter2@")
    registry = Registry.open(url)
    postgres.stop()
    try:
        with pytest.raises(Unavailable) as outage:
            registry.instance_id  # noqa: B018
    finally:
        postgres.start()
    assert "hunter2" not in str(outage.value)
    assert registry.instance_id


def test_a_database_with_too_many_connections_is_ours_to_retry(postgres):
    with psycopg.connect(url := postgres.new_database(), autocommit=True) as connection:
        connection.execute("CREATE ROLE rationed LOGIN CONNECTION LIMIT 0")
    with pytest.raises(Unavailable, match="too many connections"):
        Registry.open(url.replace("audition@", "rationed@"))


def test_a_writer_that_falls_silent_loses_its_lock_and_its_changes(postgres, monkeypatch):
    registry = Registry.open(postgres.new_database())
    monkeypatch.setattr("audition.registry.database.SILENCE_SECONDS", 1)
    with pytest.raises(Unavailable), registry.writing() as frozen:
        monkeypatch.setattr("audition.registry.database.SILENCE_SECONDS", 600)
        submissions.add(frozen, "first", "ada", "a/b", None)
        with registry.writing() as session:
            submissions.add(session, "second", "ada", "c/d", None)
    with registry.reading() as session:
        assert [it.id for it in submissions.with_status(session, "pending")] == ["c-d_v1"]
    registry.engine.dispose()


def test_what_the_first_schema_holds_is_whole_after_an_upgrade(database_url, monkeypatch):
    upgrade = command.upgrade
    with monkeypatch.context() as older:
        older.setattr(command, "upgrade", lambda config, _: upgrade(config, "0001"))
        old = Registry.open(database_url)
    with old.writing() as session:
        assert not schema.is_current(session.connection())
        token = submissions.add(session, "run", "ada", "a/b", None).token
    with (new := Registry.open(database_url)).reading() as session:
        assert schema.is_current(session.connection())
        assert (submissions.get(session, "a-b_v1").token, new.instance_id) == (
            token,
            old.instance_id,
        )
