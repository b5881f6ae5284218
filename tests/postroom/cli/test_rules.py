"""`postroom rule`, a running server, and the example receiver."""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx
import pytest

from tests.support.driver import kill, until
from tests.support.paths import ROOT
from tests.support.ports import free_port
from tests.support.services.fixtures import is_listening

EXAMPLE = ROOT / "examples" / "webhook_receiver.py"


@pytest.mark.slow
def test_the_example_receiver_gets_each_event_once_and_no_secret_is_shown(postroom):
    port, database = free_port(), postroom.folder / "received.db"
    url = f"http://ada:hunter2@127.0.0.1:{port}/hunter2?key=hunter2"
    printed = postroom.run("rule", "add", "pay", "--query", "invoice", "--url", url, "--origin", "import").stdout
    assert re.fullmatch(r"whsec_\S{44}\n", printed)
    secret = printed.strip()
    postroom.add(b"A menu", name="menu.txt")
    [file] = postroom.add(b"Invoice 7731", name="Büro.txt")
    [event] = postroom.json("rule", "test", "pay")
    assert event["data"] == file.record()
    advice = postroom.run("rule", "test", "--query", "invoice").stderr.rpartition("add: ")[2].split()
    assert postroom.json("rule", "test", "--query", "invoice", *advice) == [event]

    postroom.serve()
    until(lambda: "Rule pay could not deliver" in postroom.log)
    shown = postroom.run("rule", "list").stdout + postroom.run("status").stderr
    assert shown.count("Waiting deliveries: 1. The receiver cannot be reached") == 2

    command = [sys.executable, EXAMPLE, "--port", str(port), "--database", database]
    example = subprocess.Popen(command, env=os.environ | {"WEBHOOK_SECRET": secret}, start_new_session=True)
    postroom.callback(kill, example)
    until(lambda: is_listening(port))
    forged = {"webhook-id": "evt_x", "webhook-timestamp": "1", "webhook-signature": "v1,AAAA"}
    assert httpx.post(f"http://127.0.0.1:{port}", json=event | {"id": "evt_x"}, headers=forged).status_code == 401
    until(lambda: postroom.rows("SELECT state FROM delivery") == [("delivered",)])
    assert "again: 1." in postroom.run("rule", "replay", "pay", "--since", "yesterday").stderr
    until(lambda: postroom.rows("SELECT state FROM delivery") == [("delivered",)])
    with closing(sqlite3.connect(database)) as db:
        assert db.execute("SELECT * FROM event").fetchall() == [(event["id"], "attachment.ready", file.id, "Büro.txt")]

    [listed] = postroom.json("rule", "list")
    assert listed.items() >= {"receiver": f"http://127.0.0.1:{port}", "delivered": 1, "last_error": None}.items()
    kept = postroom.rows("SELECT * FROM audit") + postroom.rows("SELECT * FROM rule")
    for hidden in ("hunter2", secret):
        assert hidden not in f"{shown}{listed}{kept}{postroom.log}"
    assert "not delivered: 0." in postroom.run("rule", "remove", "pay").stderr
