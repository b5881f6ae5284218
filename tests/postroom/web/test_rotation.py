"""Changing the secret key while mail keeps coming."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from typer.testing import CliRunner

from pipeline.actions.access.key_rotation import KeyRotation
from pipeline.errors import InvalidArgument
from pipeline.model import OPERATOR
from pipeline.store.catalog.schema import mailbox
from postroom.cli.commands import build_cli
from postroom.demo.documents import mail
from postroom.demo.loopback import on_loopback
from postroom.web.app import build_app
from tests.support.driver import Postroom, until

OLD, NEW = "the old key, long enough", "the new key, long enough"


def rotate(postroom):
    return CliRunner().invoke(build_cli(), ["rotate-key", "--wait", "0"], env=postroom.env)


def restarted(postroom, key, previous=None):
    keys = {"POSTROOM_SECRET_KEY": key} | ({"POSTROOM_PREVIOUS_SECRET_KEY": previous} if previous else {})
    return postroom.enter_context(Postroom(postroom.folder, **postroom.env | keys))


@pytest.mark.parametrize("setup", ["generated", "sqlite", "postgresql"])
def test_credentials_links_and_notifications_work_throughout_a_rotation(postroom, graph_service, setup, request):
    async def app(scope, receive, send):
        await built(scope, receive, send)

    def takes_in_mail(driver, name):
        account.deliver(mail((name, name.encode())), push=False)
        assert account.push() == 202
        driver.drain()
        return name in [each.filename for each in driver.attachments()]

    url = postroom.enter_context(on_loopback(app))
    if setup == "postgresql":
        postroom.env |= request.getfixturevalue("postgresql").new_database()
    postroom.env |= graph_service.settings(url) | ({} if setup == "generated" else {"POSTROOM_SECRET_KEY": OLD})
    built = build_app(postroom.program, "127.0.0.1")
    account = postroom.connect_graph(graph_service, "ap@example.com")
    postroom.drain()
    assert takes_in_mail(postroom, "before.txt")
    link, subscription = postroom.library.link(OPERATOR, postroom.attachments()[0].id).url, account.subscription_id

    during = postroom if setup == "generated" else restarted(postroom, NEW, OLD)
    built = build_app(during.program, "127.0.0.1")
    first = rotate(during)
    assert "anew: 1" in first.stdout and first.exit_code != 0  # the subscription is still the old one
    assert httpx.get(link).content == b"before.txt"
    assert takes_in_mail(during, "during.txt")
    assert account.subscription_id != subscription
    second = rotate(during)
    assert second.exit_code == 0 and "Only links" in second.stdout

    if setup == "generated":
        (postroom.home / "secret.key.previous").unlink()
    after = postroom if setup == "generated" else restarted(postroom, NEW)
    built = build_app(after.program, "127.0.0.1")
    assert takes_in_mail(after, "after.txt")
    assert after.program.vault.unseal(after.rows("SELECT credentials FROM mailbox")[0][0])
    assert httpx.get(link).status_code == 403
    assert len(after.rows("SELECT at FROM audit WHERE action = 'key.rotate'")) == 1


@pytest.mark.usefixtures("no_postgresql_timeouts")
def test_a_refresh_token_saved_during_a_rotation_is_kept(postroom, postgresql):
    postroom.env |= postgresql.new_database() | {"POSTROOM_SECRET_KEY": OLD}
    postroom.program.mailboxes.connect("graph", "ap@example.com", {"refresh_token": "spent"})
    program = restarted(postroom, NEW, OLD).program
    with ThreadPoolExecutor() as pool, program.catalog.write() as db:
        db.execute(mailbox.update(), {"credentials": postroom.program.vault.seal({"refresh_token": "fresh"})})
        pool.submit(KeyRotation(program.catalog, program.vault).run)
        until(lambda: postroom.rows("SELECT pid FROM pg_locks WHERE NOT granted"))
    ((sealed,),) = postroom.rows("SELECT credentials FROM mailbox")
    assert restarted(postroom, NEW).program.vault.unseal(sealed) == {"refresh_token": "fresh"}


def test_a_missing_or_wrong_old_key_changes_nothing(postroom):
    postroom.env["POSTROOM_SECRET_KEY"] = OLD
    postroom.program.mailboxes.connect("graph", "ap@example.com", {"refresh_token": "kept"})
    before = postroom.rows("SELECT credentials FROM mailbox")
    for previous, cause in ((None, "POSTROOM_PREVIOUS_SECRET_KEY"), ("not the old key at all", "ap@example.com")):
        assert cause in restarted(postroom, NEW, previous).run("rotate-key", check=False).stderr
    assert postroom.rows("SELECT credentials FROM mailbox") == before


def test_postgresql_needs_a_secret_key(postroom, postgresql):
    postroom.env["POSTROOM_DATABASE_URL"] = postgresql.new_database()["POSTROOM_DATABASE_URL"]
    with pytest.raises(InvalidArgument, match="PostgreSQL needs POSTROOM_SECRET_KEY"):
        build_app(postroom.program, "127.0.0.1")
