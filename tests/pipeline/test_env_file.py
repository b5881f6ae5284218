"""`.env`, as people type and save it."""

import pytest

from pipeline.errors import InvalidArgument
from pipeline.settings import load_settings


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / ".env").write_bytes(text.encode(encoding))
        return load_settings(home=tmp_path)

    return load


@pytest.mark.parametrize(
    "lines",
    [
        "POSTROOM_READ_ONLY: true",
        "POSTROOM_READ_ONLY:true",
        "POSTROOM_READ_ONLY true",
        "POSTROOM_READ_ONLY",
        "set POSTROOM_READ_ONLY=true",
        "$env:POSTROOM_READ_ONLY='true'",
        '"POSTROOM_READ_ONLY"=true',
        "\u200bPOSTROOM_READ_ONLY=true",
        "POSTROOM_IMAP_PASSWORD:hunter2==",
        "hunter2",
        'POSTROOM_IMAP_PASSWORD="hunter2\nPOSTROOM_READ_ONLY=true',
        'POSTROOM_IMAP_PASSWORD="hunter2\nPOSTROOM_READ_ONLY=true\nPOSTROOM_LOG_FORMAT="json"',
        "OTHER='hunter2\nexport postroom_read_only = true\n# the users'",
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_line_that_cannot_be_parsed_is_named_and_not_shown(load, tmp_path, lines, end):
    with pytest.raises(InvalidArgument) as refused:
        load(f"# Settings\nPOSTROOM_POLL_SECONDS=5\n\n\n{lines}\n".replace("\n", end))
    assert f"{tmp_path / '.env'}, line 5" in str(refused.value)
    assert "hunter2" not in str(refused.value)


@pytest.mark.slow
def test_a_command_does_not_start_with_such_a_line(postroom):
    postroom.home.mkdir()
    (postroom.home / ".env").write_text("POSTROOM_READ_ONLY: true\n")
    done = postroom.run("status", check=False)
    assert (done.returncode, done.stderr.count("\n"), ".env, line 1" in done.stderr) == (1, 1, True)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), ("", "utf-8-sig"), ("", "utf-16"), ("\ufeff", "utf-16-be")]
)
def test_encodings_line_ends_and_letter_case_make_no_difference(load, mark, encoding, end):
    text = "postroom_read_only = TRUE\n export POSTROOM_IMAP_PASSWORD=Grüße \nPOSTROOM_OCR=\nOTHER='two\nlines'"
    settings = load(mark + text.replace("\n", end), encoding)
    assert (settings.read_only, settings.imap_password.get_secret_value(), settings.ocr) == (True, "Grüße", True)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_the_charset_of_a_password_is_not_guessed(load, encoding):
    with pytest.raises(InvalidArgument, match="Save it as UTF-8"):
        load("POSTROOM_IMAP_PASSWORD=" + ("Grüße" if encoding == "cp1252" else "plain"), encoding)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (r"'a\'\\b'", "a'\\b"),
        ("a#b", "a#b"),
        ("a #b", "a"),
        ("'a #b'", "a #b"),
        ("a$b$$", "a$b$$"),
        ("'${A}'", "1"),
        ("${:-$}{A}", "${A}"),
    ],
)
def test_dollar_and_hash_are_read_as_the_docs_say(load, written, value):
    assert load(f"A=1\nPOSTROOM_IMAP_PASSWORD={written}").imap_password.get_secret_value() == value


@pytest.mark.parametrize(("variable", "seconds"), [("7", 7), ("", 5)])
def test_the_environment_wins_unless_its_value_is_empty(load, monkeypatch, tmp_path, variable, seconds):
    monkeypatch.setenv("postroom_poll_seconds", variable)
    settings = load("POSTROOM_POLL_SECONDS=5\nPOSTROOM_HOME=elsewhere")
    assert (settings.poll_seconds, settings.home) == (seconds, tmp_path)
