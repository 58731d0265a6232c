"""Keeping tokens and passwords out of messages."""

import re
from collections.abc import Iterable
from itertools import pairwise
from urllib.parse import unquote

_CREDENTIALS = re.compile(r"://(?!/)(.*)@", re.DOTALL)
_SECRET_SHAPES = re.compile(r"(?<=://)[^/\s]\S*(?=@)|eyJ[\w+/=.-]{12,}")  # eyJ is {" in base64
_TOKEN_FLAG = re.compile(r"-+[\w-]*(?:token|neptune[-_]?t)[\w-]*(?:=(.*))?", re.DOTALL | re.IGNORECASE)
_HIDDEN = "***"


def without_credentials(address: str) -> str:
    return _CREDENTIALS.sub("://", address)


def passwords_in(address: str) -> list[str]:
    found = _CREDENTIALS.search(address)
    password = found[1].split(":", 1)[-1] if found else ""
    return [password, unquote(password)]


def secrets_in(arguments: list[str]) -> list[str]:
    """Return the secrets on a command line, also those behind a misspelt flag."""
    secrets = [password for argument in arguments for password in passwords_in(argument)]
    for argument, following in pairwise([*arguments, ""]):
        if found := _TOKEN_FLAG.fullmatch(argument):
            secrets.append(found[1] or ("" if following.startswith("--") else following))
    return secrets


def redacted(message: str, secrets: Iterable[str] = ()) -> str:
    """Hide these secrets, and whatever has the shape of one."""
    for secret in sorted(filter(None, map(str.strip, secrets)), key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", _HIDDEN, message)
    return _SECRET_SHAPES.sub(_HIDDEN, message)
