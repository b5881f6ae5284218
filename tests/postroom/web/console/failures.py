"""Puts failed and unfinished work of every kind into a site."""

from pipeline.model import OPERATOR, Origin
from pipeline.search.matching.rule_triggers import Trigger
from pipeline.store.catalog.rule_actions import ActionState, RuleActions
from pipeline.store.catalog.schema.rules import delivery, rule_action
from pipeline.store.catalog.tables.deliveries import DeliveryState
from pipeline.store.catalog.tables.job_table import Kind
from postroom.demo.documents import mail
from tests.postroom.cli.test_operating import exhaust_next_job
from tests.postroom.web.console.site import days_ago

ADDRESS = "ap@example.com"
DELIVERIES = 53  # more than one page


def deliver(site, account, name):
    account.deliver(mail((name, f"The text of {name}".encode())), push=False)
    site.postroom.program.notifications.request_sync([ADDRESS])


def fail_a_message_and_a_file(site, gmail_service):
    """The message with unfetched.txt is not fetched, and crashed.txt is not read. Returns the Gmail account."""
    account = site.postroom.connect_gmail(gmail_service, ADDRESS)
    for name, kind in (("crashed.txt", Kind.EXTRACT), ("unfetched.txt", Kind.INGEST)):
        deliver(site, account, name)
        exhaust_next_job(site.postroom, kind)
    site.files |= {each.filename: each for each in site.postroom.attachments("status:failed")}
    return account


def fail_deliveries(site, receiver):
    """Leaves the rule "pay" with deliveries that Postroom has given up, as it does after five days."""
    site.add_rule("filename:order", receiver.url)
    site.add(mail(*((f"order {n}.txt", f"Order {n}".encode()) for n in range(DELIVERIES)), date=days_ago(40)))
    site.postroom.drain()
    with site.postroom.program.catalog.write() as db:
        db.execute(delivery.update().values(state=DeliveryState.FAILED, error="The receiver answered 500."))
    receiver.accepted.clear()


def fail_an_action(site):
    rules = site.postroom.program.rules
    rules.add(OPERATOR, "file it", Trigger("filename:receipt", [Origin.IMPORT]), None, RuleActions(tags=["paid"]))
    site.add(mail(("receipt.txt", b"Paid in full")))
    site.postroom.drain()
    with site.postroom.program.catalog.write() as db:
        db.execute(rule_action.update().values(state=ActionState.FAILED, error="The store refused the tag."))
