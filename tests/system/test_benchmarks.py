"""Runs each benchmark at its smallest size, and checks its counts but not its timings."""

import re
import subprocess
import sys

import pytest

from tests.support.paths import ROOT
from tests.support.services.fixtures import require

pytestmark = pytest.mark.slow


def benchmark(name, *sizes):
    command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, sizes)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def rows(printed):
    return [line.split("|")[1].strip() for line in printed.splitlines()[1:]]


def test_a_page_is_read_through_each_door():
    printed = benchmark("reading", 10, 2)
    assert rows(printed) == ["MCP over stdio", "REST", "`postroom read`", "Pictures of a 2 MB PDF on S3"]
    assert re.findall(r"(\d+) MB fetched", printed) == ["2", "0"]


def test_totals_are_compared_for_each_field():
    printed = benchmark("totals", 100, 100)
    assert printed.startswith("100 records, 95 invoices, 5 duplicates") and len(rows(printed)) == 6


def test_both_starts_are_measured():
    names = rows(benchmark("startup", 1, "HEAD"))
    assert names[:2] == ["`postroom --help`", "`postroom mcp`, first reply"]
    assert names[4:6] == ["`postroom search`", "`postroom read`"]


def test_importing_reads_no_known_file_again():
    printed = benchmark("importing", 10, 20)
    assert "10 messages, 50 pages" in printed
    assert "times as fast, 0 read again" in printed
    assert "The last tenth takes" in printed


def test_searching_finds_what_fts5_finds_and_keeps_its_data(tmp_path):
    printed = benchmark("searching", 50, 100, "--folder", tmp_path)
    assert printed.count("Indexed") == 2
    assert len(re.findall(r"Of [1-9]\d* queries with a hit in FTS5, 0 had none", printed)) == 2
    assert "Indexed" not in benchmark("searching", 100, "--folder", tmp_path)


def test_memory_is_measured_on_files_that_are_read():
    outcomes = [line.split("|")[-2].strip() for line in benchmark("memory", 1).splitlines()[1:]]
    assert outcomes[:4] == [str({"ready": count}) for count in (1, 1, 5, 50)]
    assert outcomes[4:] == [str({"ready": 1, "unsupported": 1})] * 4  # an archive, and the binary file inside it


def test_many_mailboxes_finish_their_backfill():
    printed = benchmark("mailboxes", 10)
    assert "Backfill: 10 of 10 messages" in printed
    assert printed.endswith("Requests refused for quota: 0\n")


def test_a_flood_of_notifications_loses_no_mail():
    printed = benchmark("hooks", 1)
    assert printed.count(", 0 refused") == 2
    assert printed.endswith(": 0 of 200 messages lost, 0 of 19 PDFs unread\n")


@pytest.mark.usefixtures("postgresql", "redis_url")  # The fixtures skip the test if a server is missing.
def test_workers_on_postgresql_finish_a_backlog():
    printed = benchmark("workers", 20, 2)
    assert "20 messages in 2 mailboxes, 20 events" in printed
    assert "of 2 workers' time" in printed


def test_searching_by_meaning_finds_the_generated_vectors(embedding_model, monkeypatch):
    monkeypatch.setenv("POSTROOM_EMBEDDING_MODEL", str(embedding_model))
    printed = benchmark("searching_by_meaning", 50)
    assert "Generated 150 vectors" in printed
    assert re.search(r"queries, [1-9]\d* had a hit by meaning alone", printed)


def test_embedding_is_compared_with_the_bare_model(embedding_model, monkeypatch):
    monkeypatch.setenv("POSTROOM_EMBEDDING_MODEL", str(embedding_model))
    printed = benchmark("embedding", 1, 1)
    assert "1 invoices, 1 pages, 1 chunks" in printed
    assert printed.count("times as long") == 2


def test_the_questions_in_other_words_are_answered(embedding_model, monkeypatch):
    monkeypatch.setenv("POSTROOM_EMBEDDING_MODEL", str(embedding_model))
    by_words, with_meaning = map(int, re.findall(r"first three (\d+)/30", benchmark("meaning")))
    assert by_words < 5 < 18 < with_meaning


def test_no_report_or_quote_is_taken_for_an_invoice():
    assert rows(benchmark("invoice_fields", 2)) == ["Reports", "Quotes"]


def test_ocr_is_compared_with_tesseract():
    pytest.importorskip("rapidocr")
    require("tesseract")
    printed = benchmark("ocr")
    assert printed.startswith("2 pages, 2 with text") and printed.endswith("times as long\n")
