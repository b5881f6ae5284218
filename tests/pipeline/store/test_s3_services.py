"""Cases in which AWS and other S3 services differ from SeaweedFS. botocore's transport is faked, so nothing is sent."""

import io
import re
from datetime import timedelta
from urllib.parse import urlsplit

import httpx
import pytest
from botocore.awsrequest import AWSResponse
from botocore.httpsession import URLLib3Session
from urllib3 import HTTPResponse

from pipeline.errors import Unavailable
from pipeline.model import now
from pipeline.store.objects.s3 import S3Bucket


class Service:
    """Like AWS, it refuses a request that is signed for another region, and names the bucket's region."""

    def __init__(self):
        self.region, self.also_accepted = "eu-north-1", None
        self.status, self.error_code, self.requests = 200, "", 0

    def send(self, request):
        self.requests += 1
        signed_for = re.search(r"/\d{8}/([^/]+)/s3/", request.headers["Authorization"].decode())[1]
        status = self.status if self.status >= 500 or signed_for in (self.region, self.also_accepted) else 301
        headers = {"x-amz-bucket-region": self.region} if status < 500 else {}
        body = f"<Error><Code>{self.error_code}</Code></Error>" if self.error_code else ""
        return AWSResponse(request.url, status, headers, HTTPResponse(io.BytesIO(body.encode()), preload_content=False))


@pytest.fixture(autouse=True)
def service(monkeypatch, tmp_path):
    service = Service()
    monkeypatch.setattr(URLLib3Session, "send", service.send)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "absent"))
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    return service


@pytest.fixture
def link(postroom):
    """Returns a link's URL up to the store's prefix, and the region that it is signed for."""
    (attachment,) = postroom.add(b"An invoice", name="invoice.txt")

    def link(bucket):
        url = bucket.sign(attachment.sha256, attachment, now() + timedelta(minutes=1))
        return url.partition("/mail/")[0], httpx.QueryParams(urlsplit(url).query)["X-Amz-Credential"].split("/")[2]

    return link


@pytest.mark.slow
def test_a_link_on_aws_has_the_host_and_region_of_the_bucket_whatever_region_is_set(link, monkeypatch):
    for variable in ("AWS_REGION", "AWS_DEFAULT_REGION"):
        for region in (None, "eu-north-1", "us-west-2"):
            with monkeypatch.context() as patch:
                if region:
                    patch.setenv(variable, region)
                signed = link(S3Bucket("s3://files/mail", None))
            assert signed == ("https://files.s3.eu-north-1.amazonaws.com", "eu-north-1"), (variable, region)


def test_a_bucket_name_with_dots_goes_into_the_path_where_the_certificate_need_not_cover_it(link):
    assert link(S3Bucket("s3://a.b/mail", None)) == ("https://s3.eu-north-1.amazonaws.com/a.b", "eu-north-1")


def test_aws_region_alone_chooses_the_partition(link, service, monkeypatch):
    service.region = "cn-north-1"
    monkeypatch.setenv("AWS_REGION", "cn-north-1")

    assert link(S3Bucket("s3://files/mail", None)) == ("https://files.s3.cn-north-1.amazonaws.com.cn", "cn-north-1")
    assert service.requests == 1  # no redirect leads from one partition to another


def test_the_region_is_found_without_the_permission_to_list(link, service):
    service.status = 403

    assert link(S3Bucket("s3://files/mail", None))[1] == "eu-north-1"


def test_the_region_is_not_guessed_in_an_outage_and_is_asked_for_only_until_it_is_known(link, service):
    bucket, service.status = S3Bucket("s3://files/mail", None), 503
    with pytest.raises(Unavailable, match="503"):
        link(bucket)

    service.status = 200
    assert link(bucket)[1] == "eu-north-1"
    service.status = 503
    assert link(bucket)[1] == "eu-north-1"


@pytest.mark.parametrize("public", [None, "https://files.example.test"])
def test_another_service_keeps_the_bucket_in_the_path_and_gets_its_region(link, monkeypatch, public):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://localhost:9")

    assert link(S3Bucket("s3://files/mail", public)) == (f"{public or 'http://localhost:9'}/files", "eu-north-1")


def test_a_region_that_the_service_accepts_is_kept_whatever_location_it_names(link, service, monkeypatch):
    service.region, service.also_accepted = "WEUR", "auto"
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://localhost:9")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "auto")

    assert link(S3Bucket("s3://files/mail", None))[1] == "auto"


def test_another_service_is_not_sent_the_region_that_an_aws_runtime_sets(link, service, monkeypatch):
    service.region = "us-east-1"
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://localhost:9")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")

    assert (link(S3Bucket("s3://files/mail", None))[1], service.requests) == ("us-east-1", 1)


def test_a_404_for_deleting_an_absent_key_is_no_error_but_one_for_an_absent_bucket_is(service, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://localhost:9")
    bucket = S3Bucket("s3://files/mail", None)
    service.region, service.status, service.error_code = "us-east-1", 404, "NoSuchKey"

    bucket.delete(["absent", "absent too"])
    assert service.requests == 2

    service.error_code = "NoSuchBucket"
    with pytest.raises(Unavailable, match="NoSuchBucket"):
        bucket.delete(["any"])
