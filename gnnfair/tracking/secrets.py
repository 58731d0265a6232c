"""Keeping tokens and passwords out of messages."""

import re

_CREDENTIALS = re.compile(r"(?<=://)\S*@")


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub("", text)
