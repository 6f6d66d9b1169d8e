"""Which server a URL names, and which credentials it may be sent."""

import ipaddress
import os
import re
from collections import deque
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote, urlsplit

from obstore.exceptions import BaseError
from obstore.store import HTTPStore, S3Store

from batchlens.errors import DataError
from batchlens.storage import s3_access
from batchlens.storage.allowance import HUB_REQUESTS
from batchlens.storage.urls import SCHEMES, Url, had_secrets, without_secrets

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig

    from batchlens.storage.failures import Failure

_NEVER = float("-inf")
_PUBLIC_HUB = "https://huggingface.co"
_HUB_FILE = re.compile(
    r"hf://(?P<repository>(datasets/|(?!datasets/))[^/@]+/[^/@]+)(@(?P<revision>[^/]+))?(/(?P<file>.*))?",
    re.IGNORECASE,
)
_METADATA_NAMES = ("metadata", "metadata.google.internal", "fd00:ec2::254", "100.100.100.200")
# `transfer.py` retries and times out by itself, so that it can be cancelled meanwhile.
_NO_RETRIES: "RetryConfig" = {"max_retries": 0}
_CLIENT: "ClientConfig" = {"allow_http": True, "timeout": timedelta(minutes=10)}


@dataclass(eq=False)
class Host:
    """How one endpoint has been answering. Its buckets or repositories share that."""

    is_hub: bool = False
    request_times: deque[float] = field(default_factory=lambda: deque(maxlen=HUB_REQUESTS))
    """When the latest requests to a hub were sent."""
    last_answer: float = _NEVER
    last_silence: float = _NEVER
    busy_until: float = _NEVER
    given_up: dict[str | None, tuple[float, "Failure"]] = field(default_factory=dict)
    """When and why a file's requests were last given up. Under None, if that holds for all."""


@dataclass(eq=False)
class Server:
    name: str
    """As a message names it, such as s3://bucket."""
    address: str
    """Tells it from a server of the same name behind another endpoint."""
    store: HTTPStore | S3Store
    host: Host
    how_to_sign_in: str
    switched_off: str = ""
    """Why no request may be sent, if none may."""
    is_said_to_be_offline: bool = field(default=False, init=False)


def server_of(url: Url) -> tuple[Server, str]:
    """Return the URL's server, and the file's name there."""
    _check(url)
    key = "/".join(url.parts[2:])
    try:
        if url.scheme == "s3":
            return _bucket(url.parts[1], s3_access.environment()), key
        if url.scheme == "hf":
            return _hub_file(url)
        return _web_server(f"{url.scheme}://{url.parts[1]}"), unquote(key)
    except (BaseError, ValueError):
        raise DataError(f"{url} is not a valid address, or its endpoint is not") from None


def is_metadata_service(host: str) -> bool:
    """Return whether a cloud machine hands out its own credentials at this host."""
    if host.rstrip(".") in _METADATA_NAMES:
        return True
    try:
        return ipaddress.ip_address(host).is_link_local
    except ValueError:
        return False


def _check(url: Url) -> None:
    shown = without_secrets(str(url))
    if url.scheme not in SCHEMES:
        raise DataError(
            f"{shown} cannot be read: only https://, http://, s3:// and hf://datasets/ can. "
            "Point it at one of those, or at a local copy, with --path-map OLD=NEW"
        )
    if had_secrets(shown):
        raise DataError(
            f"{shown} holds a password or a signature, which would end up in reports. "
            "Give the plain address, with the keys in the AWS_ variables or in HF_TOKEN"
        )
    if len(url.parts) < 2:
        raise DataError(f"{shown} names no server")


@lru_cache
def _web_server(address: str) -> Server:
    parts = urlsplit(address)
    if parts.port == 0 or is_metadata_service(parts.hostname or ""):
        raise DataError(f"{address} is not a server of data, and is never asked")
    store = HTTPStore(address, client_options=_CLIENT, retry_config=_NO_RETRIES)
    advice = "Only public files can be read from a web server"
    return Server(address, address, store, _host(address, False), advice)


def _hub_file(url: Url) -> tuple[Server, str]:
    named = _HUB_FILE.fullmatch(str(url))
    if not named:
        raise DataError(f"{url} is not of the form hf://datasets/OWNER/NAME[@REVISION]/FILE")
    endpoint = (os.environ.get("HF_ENDPOINT") or _PUBLIC_HUB).rstrip("/")
    offline = _is_set("HF_HUB_OFFLINE")
    token = None
    if not offline and not _is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN"):
        from huggingface_hub import get_token

        token = get_token()
    revision = quote(unquote(named["revision"] or "main"), safe="")
    root = f"{endpoint}/{named['repository']}/resolve/{revision}"
    server = _repository(f"hf://{named['repository']}", root, endpoint, token, offline)
    return server, named["file"] or ""


@lru_cache
def _repository(name: str, root: str, endpoint: str, token: str | None, offline: bool) -> Server:
    options = _CLIENT.copy()
    if token:  # obstore drops the header when the hub redirects to another host or port.
        options["default_headers"] = {"Authorization": f"Bearer {token}"}
    store = HTTPStore(root, client_options=options, retry_config=_NO_RETRIES)
    advice = "Check the repository's name. If it is private or gated, set HF_TOKEN"
    switched_off = "HF_HUB_OFFLINE is set" if offline else ""
    return Server(name, root, store, _host(endpoint, True), advice, switched_off)


@lru_cache
def _host(endpoint: str, is_hub: bool) -> Host:
    return Host(is_hub)


@lru_cache
def _bucket(bucket: str, environment: tuple[tuple[str, str], ...]) -> Server:
    access = s3_access.find_access(dict(environment))
    store = S3Store(
        bucket,
        config=access.config,
        client_options=_CLIENT,
        retry_config=_NO_RETRIES,
        credential_provider=access.provider,
    )
    endpoint = access.config.get("endpoint", "")
    name = f"s3://{bucket}"
    return Server(name, f"{endpoint} {name}", store, _host(endpoint, False), access.advice)


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes", "on")
