"""This machine's own key and token. It makes both, and the grid takes them in exchange for a join token."""

import os

import msgspec

from idlegrid_model.protocol import Hello, Proof, ad_statement, machine_id
from idlegrid_model.tokens import Token, new_secret, parse_token
from idlegrid_model.views import Attestation, Result
from idlegrid_runtime.logs import keep_secret
from idlegrid_worker.connection.signing import SignAd, sign_ad_apart, sign_here
from idlegrid_worker.folder import SavedIdentity, read_identities, write_identities

_SEED_BYTES = 32
_MOST_KEPT = 16


class Identity:
    _saved: SavedIdentity
    _is_enrolled: bool
    """As far as this process knows: it is false while the join token is being tried again."""

    def __init__(self, folder: str | None, name: str, url: str, given: Token, sign_ad: SignAd = sign_ad_apart) -> None:
        """`given` is a join token, or the machine's own. With no folder, nothing is kept."""
        self._folder, self._name, self._url, self._given = folder, name, url, given
        self._sign_ad = sign_ad
        keep_secret(str(given))
        self._kept = read_identities(folder) if folder else []
        named = [each for each in self._kept if each.name == name]
        if saved := next(filter(self._is_for_this_grid, named), None):
            self._use(msgspec.structs.replace(saved, token=str(Token(parse_token(saved.token).secret, url, given.pin))))
        else:
            # It may be another grid, which must not learn the first one's token; or the same, which knows the key.
            self._begin(named[0].seed if named else os.urandom(_SEED_BYTES))

    @classmethod
    def enrolled(cls, name: str, token: Token, seed: bytes, sign_ad: SignAd = sign_ad_apart) -> "Identity":
        """Of a machine that the grid at the token's URL knows already. Nothing is kept."""
        identity = cls(None, name, token.url or "", token, sign_ad)
        identity._use(SavedIdentity(seed, name, str(token), token.digest, is_enrolled=True))
        return identity

    @property
    def seed(self) -> bytes:
        return self._saved.seed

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
        hello.proof = Proof(*self._sign_ad(self._saved.seed, statement), digest)
        return hello

    def attest(self, given: str, result: Result) -> Attestation:
        from idlegrid_model.attestations import result_statement

        public_key, signature = sign_here("result", self._saved.seed, result_statement(given, result))
        return Attestation(given, machine_id(public_key), signature)

    def on_enrolled(self) -> None:
        spent = self._given.digest if self._can_enrol else self._saved.join_digest
        self._use(msgspec.structs.replace(self._saved, is_enrolled=True, join_digest=spent))

    def on_unknown(self) -> bool:
        """The grid knows nothing of the token. Whether there is another to try: its database may be a new one."""
        was_enrolled, self._is_enrolled = self._is_enrolled, self._saved.is_enrolled and not self._is_enrolled
        return was_enrolled and self._can_enrol

    def on_revoked(self) -> bool:
        """Whether to enrol as a new machine. That takes a person's act: giving it another join token."""
        if is_invited := self._can_enrol and self._given.digest != self._saved.join_digest:
            self._kept.remove(self._saved)
            self._begin(os.urandom(_SEED_BYTES))
        return is_invited

    @property
    def _can_enrol(self) -> bool:
        return self._given.digest != _digest(self._saved)

    def _is_for_this_grid(self, saved: SavedIdentity) -> bool:
        own = parse_token(saved.token)
        return self._given.digest in (saved.join_digest, own.digest) or (own.url, own.pin) == (
            self._url,
            self._given.pin,
        )

    def _begin(self, seed: bytes) -> None:
        own = Token(new_secret(), self._url, self._given.pin)
        self._use(SavedIdentity(seed, self._name, str(own), self._given.digest))

    def _use(self, saved: SavedIdentity) -> None:
        """The others stay, so that one start with a wrong name or token loses nothing."""
        others = [each for each in self._kept if _digest(each) != _digest(saved)]
        kept = [saved, *sorted(others, key=lambda each: not each.is_enrolled)][:_MOST_KEPT]
        if self._folder and kept != self._kept:
            write_identities(self._folder, kept)
        keep_secret(parse_token(saved.token).secret)
        self._kept, self._saved, self._is_enrolled = kept, saved, saved.is_enrolled


def _digest(saved: SavedIdentity) -> str:
    return parse_token(saved.token).digest
