"""This machine's own key and token. It makes both, and the grid takes them in exchange for a join token."""

import os
import secrets
from hashlib import sha256

import msgspec

from idlegrid_model.protocol import Hello, Proof, ad_statement, machine_id
from idlegrid_model.tokens import Token, parse_token
from idlegrid_model.views import Attestation, Result
from idlegrid_runtime.logs import keep_secret
from idlegrid_worker.folder import SavedIdentity, read_identity, write_identity
from idlegrid_worker.signing import SignAd, sign_ad_apart, sign_here

_SEED_BYTES = 32


class Identity:
    _saved: SavedIdentity
    _is_enrolled: bool
    """As far as this process knows: it is false while the join token is being tried again."""

    def __init__(self, folder: str | None, name: str, url: str, given: Token, sign_ad: SignAd = sign_ad_apart) -> None:
        """`given` is a join token, or the machine's own. With no folder, nothing is kept."""
        self._folder, self._name, self._url, self._given = folder, name, url, given
        self._sign_ad = sign_ad
        keep_secret(str(given))
        saved = read_identity(folder) if folder else None
        if saved is None:
            self._begin(os.urandom(_SEED_BYTES))
        elif parse_token(saved.token).url != url and given.digest not in (saved.join_digest, _digest(saved)):
            # With both changed it may be another grid, which must not learn the first one's token.
            self._begin(saved.seed)
        elif saved.name != name:
            self._begin(saved.seed)
        else:
            own = Token(parse_token(saved.token).secret, url, given.pin)
            self._use(msgspec.structs.replace(saved, token=str(own)), before=saved)

    @property
    def token(self) -> Token:
        """The one to dial with."""
        return parse_token(self._saved.token) if self._is_enrolled else self._given

    @property
    def has_joined(self) -> bool:
        return self._saved.is_enrolled

    def prove(self, hello: Hello) -> Hello:
        digest = _digest(self._saved)
        statement = ad_statement(self.token.digest, digest, hello.session, msgspec.json.encode(hello.ad))
        hello.proof = Proof(*self._sign_ad(self._seed, statement), digest)
        return hello

    def attest(self, given: str, result: Result) -> Attestation:
        from idlegrid_model.attestations import result_statement

        public_key, signature = sign_here("result", self._seed, result_statement(given, result))
        return Attestation(given, machine_id(public_key), signature)

    def on_enrolled(self) -> None:
        spent = self._given.digest if self._can_enrol else self._saved.join_digest
        self._use(msgspec.structs.replace(self._saved, is_enrolled=True, join_digest=spent), before=self._saved)

    def on_unknown(self) -> bool:
        """The grid knows nothing of the token. Whether there is another to try: its database may be a new one."""
        was_enrolled, self._is_enrolled = self._is_enrolled, self._saved.is_enrolled and not self._is_enrolled
        return was_enrolled and self._can_enrol

    def on_revoked(self) -> bool:
        """Whether to enrol as a new machine. That takes a person's act: giving it another join token."""
        if is_invited := self._can_enrol and self._given.digest != self._saved.join_digest:
            self._begin(os.urandom(_SEED_BYTES))
        return is_invited

    @property
    def _can_enrol(self) -> bool:
        return self._given.digest != _digest(self._saved)

    def _begin(self, seed: bytes) -> None:
        own = Token(f"idlegrid-{secrets.token_hex(24)}", self._url, self._given.pin)
        self._use(SavedIdentity(seed, self._name, str(own), self._given.digest), before=None)

    def _use(self, saved: SavedIdentity, before: SavedIdentity | None) -> None:
        if self._folder and saved != before:
            write_identity(self._folder, saved)
        keep_secret(parse_token(saved.token).secret)
        self._saved, self._is_enrolled = saved, saved.is_enrolled

    @property
    def _seed(self) -> bytes:
        """A key for each name, so that a worker that is renamed can be renamed back."""
        return sha256(self._saved.seed + self._saved.name.encode()).digest()


def _digest(saved: SavedIdentity) -> str:
    return parse_token(saved.token).digest
