"""The tokens that a server accepts, and the cookies that stand for them in a browser."""

import hashlib
import hmac
import secrets
import time
from pathlib import Path

import structlog

from opwire.wire.tokens import UNNAMED, check_token, read_tokens

COOKIE_SECONDS = 30 * 24 * 3600
_SECONDS_BETWEEN_READS = 1
# No line of a token file can have this name.
_OWN_NAME = "(this server)"


class Tokens:
    """A file is read again as it changes, so that a new colleague costs nobody a restart."""

    def __init__(self, token: str | None, file: Path | None) -> None:
        """Raises ValueError. With neither argument, it makes a token."""
        self.made = None if token or file else secrets.token_urlsafe(24)
        # For the checks that the dashboard starts. It never leaves this machine.
        self.own = secrets.token_urlsafe(24)
        self._fixed = {_OWN_NAME: self.own}
        if given := token or self.made:
            self._fixed[UNNAMED] = check_token(given, "OPWIRE_TOKEN")
        self._file = file
        self._complaint = ""
        self._read()

    def name_of(self, token: bytes) -> str | None:
        """Digests have one length, and every one is compared: the time taken tells nothing."""
        digest, found = hashlib.sha256(token).digest(), None
        for name, known in self._current().items():
            if hmac.compare_digest(digest, known):
                found = name
        return found

    def key_of(self, name: str) -> str:
        """It changes with the secret, so that a name's next holder inherits nothing."""
        return hmac.new(self._digests[name], f"opwire caller {name}".encode(), "sha256").hexdigest()[:32]

    def cookie_for(self, name: str) -> str:
        """Signed with the token, so it holds no secret, works on every replica, and ends with the token."""
        expiry = str(int(time.time()) + COOKIE_SECONDS)
        return f"{expiry}.{_signature(self._digests[name], expiry)}"

    def name_in_cookie(self, cookie: str) -> str | None:
        expiry, _, signature = cookie.partition(".")
        if not (cookie.isascii() and expiry.isdigit() and len(expiry) < 20 and int(expiry) > time.time()):
            return None
        found = None
        for name, digest in self._current().items():
            if hmac.compare_digest(signature, _signature(digest, expiry)):
                found = name
        return found

    def _current(self) -> dict[str, bytes]:
        if self._file is not None and time.monotonic() > self._next_read:
            try:
                self._read()
                self._complaint = ""
            except ValueError as error:
                if self._complaint != str(error):
                    structlog.get_logger().warning("the tokens stay as they were", reason=str(error))
                self._complaint = str(error)
        return self._digests

    def _read(self) -> None:
        self._next_read = time.monotonic() + _SECONDS_BETWEEN_READS
        listed = read_tokens(self._file) if self._file else {}
        if listed.get(UNNAMED, self._fixed.get(UNNAMED)) != self._fixed.get(UNNAMED, listed.get(UNNAMED)):
            raise ValueError(f"OPWIRE_TOKEN and {self._file} each give a token with no name; name the file's")
        self._digests = {
            name: hashlib.sha256(token.encode()).digest() for name, token in (self._fixed | listed).items()
        }


def _signature(key: bytes, expiry: str) -> str:
    return hmac.new(key, f"opwire sign-in until {expiry}".encode(), "sha256").hexdigest()
