"""Sends one request, signed as in the Standard Webhooks spec. Its errors reveal no part of the URL but the host."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import httpx
from standardwebhooks import Webhook

from pipeline.failure_words import connection_failure
from pipeline.model import Json, now

DEADLINE_SECONDS = 15
MAX_RESPONSE_BYTES = 64 * 1024

_tls = cache(httpx.create_ssl_context)


@dataclass(frozen=True)
class DeliveryFailure:
    reason: str
    retry_after: float = 0


def post_event(url: str, secret: str, event: Json) -> DeliveryFailure | None:
    body, moment = json.dumps(event, separators=(",", ":")), now()
    headers = {
        "content-type": "application/json",
        "user-agent": "Postroom",
        "webhook-id": event["id"],
        "webhook-timestamp": str(int(moment.timestamp())),
        "webhook-signature": Webhook(secret).sign(event["id"], moment, body),
    }
    try:
        # httpx's timeouts apply per read, so a receiver that sends its response slowly would never hit one.
        response = asyncio.run(_exchange(url, headers, body))
    except TimeoutError:
        return DeliveryFailure(f"The receiver gave no answer in {DEADLINE_SECONDS} seconds.")
    except httpx.ConnectError as error:
        return DeliveryFailure(
            f"The receiver cannot be reached: {str(error).rstrip('.') or 'the connection was closed'}."
        )
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        return DeliveryFailure(f"The request broke off ({connection_failure(error)}).")
    return None if response.is_success else _failure_from(response)


async def _exchange(url: str, headers: dict[str, str], body: str) -> httpx.Response:
    async with httpx.AsyncClient(verify=_tls(), timeout=None, follow_redirects=False) as client:
        async with asyncio.timeout(DEADLINE_SECONDS):
            answer = await client.send(client.build_request("POST", url, headers=headers, content=body), stream=True)
        # Only the status matters. The body is read so that the receiver's connection is not closed while it writes.
        with suppress(TimeoutError, httpx.HTTPError):
            async with asyncio.timeout(1):
                async for _ in answer.aiter_raw():
                    if answer.num_bytes_downloaded > MAX_RESPONSE_BYTES:
                        break
        await answer.aclose()
        return answer


def _failure_from(response: httpx.Response) -> DeliveryFailure:
    advice = " Redirects are not followed: give the rule the final URL." if response.is_redirect else ""
    delay = response.headers.get("retry-after", "") if response.status_code in (429, 503) else ""
    return DeliveryFailure(
        f"The receiver answered {response.status_code}.{advice}", float(delay) if delay.isdecimal() else 0
    )
