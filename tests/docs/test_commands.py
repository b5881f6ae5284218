"""The commands in the README and the docs, taken from the pages and run."""

import re
import shlex
import shutil
import tomllib

import pytest
import typer

from postroom.cli.commands import build_cli
from tests.docs.environment import DocsEnvironment, assert_only_loopback, fill
from tests.docs.pages import PAGES, ROOT
from tests.support.driver import Postroom

pytestmark = pytest.mark.slow

# A command is not run if it begins with one of these keys. The value is the reason.
NOT_RUN = {
    "postroom init": "asks questions; tests/postroom/cli/test_init.py answers them",
    "postroom connect": "needs an account; tests/pipeline/sources connects to simulators",
    "postroom disconnect": "needs a connected account; tests/postroom/cli/test_connecting.py runs it",
    "postroom worker --check": "needs a running worker; tests/system/test_queue_health.py runs it",
    "postroom worker --queues": "needs a broker; tests/pipeline/jobs/queue/test_celery_workers.py runs it",
    "postroom reindex --semantic": "needs a model; tests/pipeline/jobs/test_embedding.py runs it",
    "postroom password": "asks for a password; tests/pipeline/actions/test_passwords.py runs it",
    "postroom mail undo": "needs a connected account; tests/pipeline/actions/test_organizing.py runs it",
    "postroom service": "needs a service manager; tests/postroom/test_service.py runs it with stand-ins",
    "postroom demo": "takes a while, and tests/postroom/test_demo.py runs it",
    "make demo": "installs packages, then runs `postroom demo`",
    "make test": "is this suite",
    "make test-slow": "is this suite",
    "make lint": "runs beside this suite, in .ci/run",
    ".ci/run": "runs this suite",
    "make lock": "needs a package index",
    "make bench": "takes an hour; tests/system/test_benchmarks.py runs each part small",
    "python -m benchmarks": "takes minutes; tests/system/test_benchmarks.py runs each one small",
    "uv tool": "needs a package index, and changes the user's programs",
    "pipx install": "needs a package index, and changes the user's programs",
    "npm install": "needs a package index; .ci/run does it",
    "cp .env.example .env": "is for Compose; tests/system/deploy/test_compose.py fills it in",
    "docker compose": "needs containers; tests/system/deploy/test_compose.py runs the services as processes",
    "cd infra/": "is for Terraform",
    "terraform": "needs a cloud account; tests/system/deploy/test_terraform.py validates it",
    "aws s3 sync": "needs an AWS account",
}
NOT_OURS = ("uv tool uninstall", "docker compose up", "terraform init", "aws s3 sync")  # They are not parsed.
LANGUAGES = {"sh", "console", "text", "json", "yaml", "http", "powershell"}  # PowerShell needs an Exchange tenant
FOUND_NOTHING = re.compile(r"Nothing matches|No (attachment|entry|event|place|file)s? (?!would)|There are no ")

CLI = typer.main.get_command(build_cli())
LINES = {command.line for page in PAGES for command in page.commands}
MENTIONS = {span for page in PAGES for span in page.spans if span.startswith("postroom ")}


def runs(line):
    return not line.startswith(tuple(NOT_RUN))


def find_command(words):
    """The command that the words name, and the words after its name."""
    command = CLI
    while hasattr(command, "commands") and words and words[0] != "…" and not words[0].startswith("-"):
        assert words[0] in command.commands, f"There is no command {words[0]}"
        command, words = command.commands[words[0]], words[1:]
    return command, words


def parse(words):
    """Reads the arguments as the command would, without running it."""
    command, rest = find_command(words)
    assert not hasattr(command, "commands")
    command.make_context("postroom", list(rest))


def has_its_options(words):
    command, rest = find_command(words)
    known = {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
    return {word for word in rest if word.startswith("--")} <= known


def is_complete(mention):
    """Running text also names a command without its arguments, or with placeholders in capitals."""
    try:
        parse(shlex.split(mention)[1:])
    except (AssertionError, typer.Exit, typer.TyperException):
        return False
    return not re.search(r"[A-Z…]", mention)


@pytest.fixture(scope="module")
def filled_home(tmp_path_factory):
    with Postroom(tmp_path_factory.mktemp("docs")) as postroom:
        fill(postroom)
    return postroom.home


@pytest.fixture
def environment(postroom, filled_home, request):
    shutil.copytree(filled_home, postroom.home)
    return DocsEnvironment(postroom, request)


@pytest.mark.parametrize("page", [page for page in PAGES if any(runs(each.line) for each in page.commands)], ids=str)
def test_a_page_can_be_followed_from_top_to_bottom(page, environment):
    for command in page.commands:
        if runs(command.line):
            output = environment.run(command.line)
            assert not FOUND_NOTHING.search(output or ""), f"{command.line}\n{output}"
            assert command.output in (None, output)
    environment.stop_commands()


def test_the_complete_commands_in_running_text_run_too(environment):
    in_blocks = tuple(f"{line} " for line in LINES if runs(line))
    others = {each for each in MENTIONS if not any(line.startswith(f"{each} ") for line in in_blocks)}
    chosen = sorted(each for each in others if runs(each) and is_complete(each))
    assert chosen
    for line in chosen:
        environment.run(line)
    environment.stop_commands()


def test_running_text_names_only_commands_and_options_that_exist():
    assert [each for each in MENTIONS if not has_its_options(shlex.split(each)[1:])] == []


def test_every_option_that_a_page_names_belongs_to_some_command():
    known = {name for _, command in all_commands() for parameter in command.params for name in parameter.opts}
    spans = [span for page in PAGES if page.path.stem != "performance" for span in page.spans if span.startswith("--")]
    assert {span.split()[0] for span in spans} <= known


@pytest.mark.parametrize("line", sorted(line for line in LINES if not runs(line) and not line.startswith(NOT_OURS)))
def test_a_line_that_is_not_run_names_what_exists(line):
    match shlex.split(line):
        case ["postroom", *words] | ["docker", "compose", "exec", _, "postroom", *words]:
            parse(words)
        case ["docker", "compose", "run", *words]:
            parse(words[words.index("worker") + 1 :])
        case ["make", target]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text()
        case ["python", "-m", module, *_]:
            assert (ROOT / module.replace(".", "/")).with_suffix(".py").exists() or (ROOT / module).is_dir()
        case ["terraform", "apply", *words]:
            given = {word.partition("=")[0] for word in words[1::2]}
            declared = [set(re.findall(r'variable "(\w+)"', p.read_text())) for p in ROOT.glob("infra/*/variables.tf")]
            assert any(given <= each for each in declared)
        case ["cd", path] | ["cp", path, _] | ["npm", "install", "--prefix", path, *_] | [path]:
            assert (ROOT / path).exists()
        case ["uv", "tool", "install", *_, wanted] | ["pipx", "install", wanted]:
            project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
            assert re.search(r"\[(\w+)\]", wanted)[1] in project["optional-dependencies"]
            assert " @ git+" in wanted or f"postroom-{project['version']}-py3-none-any.whl" in wanted
        case _:
            pytest.fail("Check this line here, or add it to NOT_OURS.")


def test_each_reason_not_to_run_still_covers_a_command():
    written = LINES | {span for page in PAGES for span in page.spans}
    assert [start for start in NOT_RUN if not any(line.startswith(start) for line in written)] == []


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_no_command_hides_in_a_block_of_no_known_language(page):
    assert {language for language, _ in page.blocks} <= LANGUAGES


def all_commands(group=CLI, name="postroom"):
    for word, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from all_commands(command, f"{name} {word}")
        else:
            yield f"{name} {word}", command


def test_every_command_is_in_the_docs():
    text = "\n".join(LINES | MENTIONS)
    assert [name for name, _ in all_commands() if name not in text] == []


@pytest.mark.parametrize(
    "line", ["curl https://example.com/", "postroom serve --host 0.0.0.0", "postroom list | mail", "A=$(ssh host)"]
)
def test_a_line_with_an_unknown_host_or_program_is_refused(line):
    with pytest.raises(AssertionError, match="NOT_RUN"):
        assert_only_loopback(line)
