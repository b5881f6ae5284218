"""Pictures of a file on S3: it is fetched once, and its copy is bounded and never outlives an erasure for long."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from moto.s3.responses import S3Response

from pipeline.errors import NotFound
from pipeline.model import OPERATOR
from pipeline.store.objects import blob_cache
from postroom.demo.documents import mail, pdf
from tests.support.driver import Postroom, until

pytestmark = pytest.mark.slow

CONTRACT = pdf(*(f"Clause {number}" for number in range(1, 7)))


class Fetches(list):
    """The size of each blob that moto sent."""

    def before_sending(self):
        pass


@pytest.fixture
def fetched(postroom, s3_settings, monkeypatch):
    postroom.env |= s3_settings
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_settings["AWS_ENDPOINT_URL"])
    fetches, get_object = Fetches(), S3Response.get_object

    def counted(self):
        status, headers, body = get_object(self)
        if "/blobs/" in self.uri:
            fetches.append(len(body))
            fetches.before_sending()
        return status, headers, body

    monkeypatch.setattr(S3Response, "get_object", counted)
    return fetches


@pytest.fixture
def contract(postroom, fetched):
    (found,) = postroom.add(mail(("contract.pdf", CONTRACT)))
    fetched.clear()
    return found


def copies(postroom):
    return {path.name for path in postroom.home.glob("cache/*")}


def picture(postroom, file, page=1):
    return postroom.library.picture(OPERATOR, file.id, page, 300).image.data


def test_pages_at_once_later_and_in_another_program_fetch_the_file_once(postroom, contract, fetched):
    with ThreadPoolExecutor(4) as threads:
        pictures = list(threads.map(lambda page: picture(postroom, contract, page), range(1, 5)))
    pictures.append(picture(postroom, contract, 5))
    with Postroom(postroom.folder, **postroom.env) as other:
        pictures.append(picture(other, contract, 6))
    assert len(set(pictures)) == 6
    assert fetched == [len(CONTRACT)]


def test_an_erasure_by_another_process_removes_the_copy(postroom, contract):
    picture(postroom, contract)
    assert copies(postroom) == {contract.sha256}
    postroom.run("erase", contract.id, "--yes")
    assert not [path for path in postroom.home.rglob("*") if path.name.startswith(contract.sha256)]
    with pytest.raises(NotFound):
        picture(postroom, contract, 2)


def test_a_file_that_is_erased_while_it_is_fetched_is_not_kept(postroom, contract, fetched):
    fetched.before_sending = lambda: postroom.program.store.delete_content([contract.sha256], [])
    picture(postroom, contract)
    assert fetched == [len(CONTRACT)] and not copies(postroom)


def test_the_least_recently_used_copy_makes_room_and_a_larger_file_is_not_kept(postroom, fetched, monkeypatch):
    small = [postroom.add(pdf(name), name="letter.pdf")[0] for name in "abc"]
    (large,) = postroom.add(pdf(*"abcdefghijklmnopqrstuvwxyz"), name="long.pdf")
    monkeypatch.setattr(blob_cache, "MAX_BYTES", 2 * small[0].size)
    for file in (small[0], small[1], small[0], small[2], large):
        picture(postroom, file)
    assert copies(postroom) == {small[0].sha256, small[2].sha256}


def test_an_unused_copy_expires_and_the_end_of_the_program_removes_the_rest(postroom, fetched, monkeypatch):
    monkeypatch.setattr(blob_cache, "CHECK_SECONDS", 0.05)
    old, recent = (postroom.add(pdf(name), name="letter.pdf")[0] for name in "ab")
    for file in (old, recent):
        picture(postroom, file)
    os.utime(postroom.home / "cache" / old.sha256, (time.time() - blob_cache.IDLE_SECONDS,) * 2)
    until(lambda: copies(postroom) == {recent.sha256})
    postroom.close()
    assert not copies(postroom)
