import os
import signal
from importlib.util import find_spec
from pathlib import Path

import certifi
import pytest
from hypothesis import HealthCheck, settings

from postroom import wiring
from tests.support.driver import Postroom
from tests.support.reused_sandbox import ReusedSandbox

pytest_plugins = [
    "tests.support.failure_report",
    "tests.support.services.fixtures",
    "tests.support.services.postgresql",
    "tests.support.services.opensearch",
    "tests.support.services.dovecot",
    "tests.support.services.embedding_model",
    "tests.support.services.smtp",
]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Nothing may reach a real account, whatever the developer's shell holds.
for name in [name for name in os.environ if name.startswith(("POSTROOM_", "AWS_"))]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="fakekey",
    AWS_SECRET_ACCESS_KEY="fakesecret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    ORT_DISABLE_TELEMETRY="1",
)

wiring.Sandbox = ReusedSandbox

# These tests import the libraries of the extra `semantic`, which some systems cannot install.
if not find_spec("faiss") and not os.environ.get("CI"):
    collect_ignore = ["pipeline/search/meaning", "pipeline/jobs/test_embedding.py"]

SLOW_FIXTURES = {"browser", "embedding_model", "node", "opensearch", "pgvector", "postgresql", "redis_url", "seaweedfs"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks a test as slow if it has a slow service as a fixture or as the value of a parameter."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if SLOW_FIXTURES.intersection(item.fixturenames) or any(each == "postgresql" for each in parameters):
            item.add_marker(pytest.mark.slow)


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_databases") and "database_settings" in metafunc.fixturenames:
        metafunc.parametrize("database_settings", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture(scope="session", autouse=True)
def one_root_certificate(tmp_path_factory):
    """Every HTTP and IMAP client loads the root certificates, which is slow, and no test needs the public ones."""
    first, end, _ = Path(certifi.where()).read_text("utf-8").partition("-----END CERTIFICATE-----\n")
    roots = tmp_path_factory.mktemp("roots") / "roots.pem"
    roots.write_text(first + end, "utf-8")
    os.environ["SSL_CERT_FILE"] = str(roots)


@pytest.fixture
def database_settings(request):
    """Returns the settings for an empty database. It is SQLite unless the parameter names a server's fixture."""
    if getattr(request, "param", None) in ("postgresql", "pgvector"):
        server = request.getfixturevalue(request.param)
        settings = server.new_database()
        request.addfinalizer(lambda: server.drop_database(settings))
        return settings
    return {}


@pytest.fixture(autouse=True)
def longer_postgresql_idle_limit(request):
    """On a busy machine a test process can stall for longer than the product's limit. Its own tests keep that limit."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.path.name.startswith("test_postgresql"):
            patch.setattr("pipeline.store.catalog.postgresql.IDLE_SECONDS", 20)
        yield


@pytest.fixture
def no_postgresql_timeouts(monkeypatch):
    """For a test that holds a write transaction open, which the server would end after seconds on a slow machine."""
    monkeypatch.setattr("pipeline.store.catalog.postgresql.IDLE_SECONDS", 0)
    monkeypatch.setattr("pipeline.store.catalog.postgresql.LOCK_SECONDS", 0)


@pytest.fixture
def postroom(tmp_path, database_settings):
    with Postroom(tmp_path, **database_settings) as driver:
        yield driver
