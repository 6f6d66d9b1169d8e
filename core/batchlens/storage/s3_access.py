"""Finding the keys for S3.

Without keys, obstore and botocore both ask the machine's metadata service. That hangs on a laptop,
and on a shared node it borrows the machine's own role. So we ask only if the user says so.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from importlib.util import find_spec
from typing import TYPE_CHECKING

from batchlens.errors import DataError

if TYPE_CHECKING:
    from obstore.store import S3Config, S3Credential

_PROFILE_FILES = {
    "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials",
    "AWS_CONFIG_FILE": "~/.aws/config",
}
_METADATA_PROVIDERS = ("iam-role", "container-role")
_KEYS_LAST = timedelta(minutes=10)  # botocore renews its keys 15 minutes before they expire.
_SET_KEYS = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
_NO_KEYS = (
    f"No keys were found. {_SET_KEYS}, or AWS_EC2_METADATA_DISABLED=false for this machine's role"
)


@dataclass(frozen=True)
class Access:
    config: "S3Config"
    advice: str
    """What to try if the server refuses."""
    provider: "Callable[[], S3Credential] | None" = None


def environment() -> tuple[tuple[str, str], ...]:
    """Return the variables that decide the access."""
    return tuple((name, value) for name, value in os.environ.items() if name.startswith("AWS_"))


def find_access(variables: Mapping[str, str]) -> Access:
    config: S3Config = {}
    endpoint = variables.get("AWS_ENDPOINT_URL_S3") or variables.get("AWS_ENDPOINT_URL")
    if endpoint:
        config["endpoint"] = endpoint.rstrip("/")
    has_key = bool(variables.get("AWS_ACCESS_KEY_ID"))
    has_secret = bool(variables.get("AWS_SECRET_ACCESS_KEY"))
    if has_key != has_secret:
        raise DataError(f"Only one of the two keys for S3 is set. {_SET_KEYS}")
    if has_key:
        return Access(config, "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and their rights")
    advice = _NO_KEYS
    if _has_profile(variables):
        if find_spec("botocore"):
            provider = _profile_provider(config)
            if provider:
                return Access(config, "Check your AWS profile's keys and their rights", provider)
        else:
            advice = f"{_SET_KEYS}, or install batchlens[aws] to use your AWS profile"
    if variables.get("AWS_EC2_METADATA_DISABLED", "").lower() == "false":
        return Access(config, "Check the rights of this machine's role")
    config["skip_signature"] = True
    return Access(config, advice, _no_keys)


def _no_keys() -> "S3Credential":
    """Stands in the place of obstore's own search, which ends at the metadata service."""
    return {"access_key_id": "", "secret_access_key": "", "expires_at": None}


def _has_profile(variables: Mapping[str, str]) -> bool:
    if variables.get("AWS_PROFILE") or variables.get("AWS_WEB_IDENTITY_TOKEN_FILE"):
        return True
    files = (variables.get(name, usual) for name, usual in _PROFILE_FILES.items())
    return any(os.path.isfile(os.path.expanduser(file)) for file in files)


def _profile_provider(config: "S3Config") -> "Callable[[], S3Credential] | None":
    """Return what gives the profile's keys, and add its endpoint and region to the config."""
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    session = Session()
    try:
        for name in _METADATA_PROVIDERS:
            session.get_component("credential_provider").remove(name)
        credentials = session.get_credentials()
        endpoint = session.get_scoped_config().get("endpoint_url")
        region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
    except BotoCoreError as error:  # Its text may quote the file of keys.
        raise DataError(f"Cannot use your AWS profile ({type(error).__name__})") from None
    if endpoint:
        config.setdefault("endpoint", endpoint.rstrip("/"))
    if region:
        config["region"] = region
    if credentials is None:
        return None

    def provide() -> "S3Credential":
        keys = credentials.get_frozen_credentials()
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(timezone.utc) + _KEYS_LAST,
        }

    return provide
