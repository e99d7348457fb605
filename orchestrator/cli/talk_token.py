"""The call page's token, which is kept so that a link outlasts a restart of `talk`."""

import os
import secrets
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile

from orchestrator.cli.output import complain
from orchestrator.errors import ConfigError

_RANDOM_BYTES = 18


def saved_token(bot: str | None, public_url: str, *, renew: bool) -> str:
    """Each bot has its own at each address, so a link that was shared opens no other bot."""
    served = "\0".join([str(Path.cwd()), os.path.normpath(bot or "."), public_url])
    name = sha256(os.fsencode(served)).hexdigest()[:32]
    token = secrets.token_hex(_RANDOM_BYTES)
    try:
        home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    except RuntimeError:
        complain("this link will not outlast a restart: there is no home directory")
        return token
    path = Path(home, "turn-orchestrator", "talk-tokens", name)
    if (earlier := _read(path)) and not renew:
        return earlier
    try:
        _write(path, token)
    except OSError as error:
        cause = f"{path.parent} cannot be written ({error.strerror})"
        if earlier:  # It would be let in again after the next restart.
            raise ConfigError(f"the token cannot be replaced: {cause}") from None
        complain(f"this link will not outlast a restart: {cause}")
    return token


def _read(path: Path) -> str:
    with suppress(OSError, ValueError):
        if len(secret := bytes.fromhex(path.read_text(encoding="ascii"))) == _RANDOM_BYTES:
            return secret.hex()
    return ""


def _write(path: Path, token: str) -> None:
    """Only its owner can read a temporary file, and a rename is never seen half done."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        file.write(token)
    Path(file.name).replace(path)
