"""The code of docs/service.md."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest
from servers import address_of, start_service
from snippets import runs

PAGE = "docs/service.md"


def answers(text):
    """The JSON values that curl printed, one after another."""
    while text := text.lstrip():
        value, end = json.JSONDecoder().raw_decode(text)
        yield value
        text = text[end:]


def curl(shell, url, body):
    operator = '"Authorization: Bearer $(cat operator.token)"'
    return json.loads(shell(f"curl -s {url} -H {operator} -d @-", stdin=json.dumps(body)).stdout)


@runs(PAGE, start="mkdir tenants", calls="Idempotency-Key")
def test_the_first_calls(start, calls, shell, tmp_path):
    with start_service(start, tmp_path) as service:
        shown = shell(calls.replace("http://127.0.0.1:8080", address_of(service))).stdout
    ran, account, stored, called, usage = answers(shown)
    assert ran["result"] == 42
    assert account["balance"] == 1_000_000_000
    assert stored["version"] == 1
    assert called["result"] == 750
    assert usage["fuel"] == sum(call["usage"]["fuel"] for call in (ran, stored, called))


@pytest.fixture
def database():
    """The URL of a new PostgreSQL database, which has a Unix socket and no port."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=directory, user=user, check=True, timeout=120)

        run("initdb", "-U", "airsl", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h '' -k {directory}")
        yield f"postgres://airsl@{quote(directory, safe='')}/postgres"
        run("pg_ctl", "stop", "-m", "immediate")


@runs(PAGE, start="PGPASSWORD", policy="[service]")
def test_two_replicas_share_the_kv_of_a_policy(start, policy, database, shell, tmp_path):
    (tmp_path / "tenants").mkdir()
    (tmp_path / "tenants/acme.toml").write_text(policy)
    example = "postgres://airsl@db.example.com/airsl?sslmode=require"
    assert example in start
    count = {"source": "return airsstack.kv.increment('visits')"}
    with start_service(start.replace(example, database) + "wait", tmp_path) as replicas:
        urls = [f"{address_of(replicas)}/v1/tenants/acme/run" for _ in range(2)]
        assert len(set(urls)) == 2
        assert [curl(shell, url, count)["result"] for url in urls] == [1, 2]
