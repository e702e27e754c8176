"""How workers show that they reach each other, for jobs that span several."""

import hashlib
import hmac
from ipaddress import IPv4Address, IPv4Interface, IPv6Address, IPv6Interface, ip_interface
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

MAX_MEMBERS = 256
"""The most workers that one job spans, since every pair of them is probed."""

MAX_ADDRESSES = 8
MAX_FINDINGS = 1024
LOWEST_PORT = 1024
LABEL_BYTES = 16

LISTEN_FOR = 45.0
"""How long one order keeps a worker's port open."""

Address = IPv4Interface | IPv6Interface
Addresses = Annotated[tuple[Annotated[str, Meta(max_length=50)], ...], Meta(max_length=MAX_ADDRESSES)]
"""Each with its network, as in 10.0.0.5/24."""


class Listener(Struct, frozen=True):
    """A worker's open port. Proofs are about one of these, so a new key makes them void."""

    key: Annotated[bytes, Meta(min_length=16, max_length=16)]
    port: Annotated[int, Meta(ge=LOWEST_PORT, le=65535)]
    addresses: Addresses
    host: Annotated[str, Meta(max_length=32)]
    """The same for workers that share a loopback interface."""

    @property
    def id(self) -> int:
        return int.from_bytes(hashlib.sha256(self.key).digest()[:6])


class Finding(Struct, array_like=True, frozen=True, gc=False):
    listener: int
    reached: Annotated[int, Meta(ge=0, lt=1 << MAX_ADDRESSES)]
    """A bit for each of its addresses at which it answered."""

    due: bool = False
    """It still holds, but is old enough to be tried again."""


class Reachability(Struct, frozen=True, omit_defaults=True):
    """An absolute snapshot, from a worker that has been told to listen."""

    version: int
    listener: Listener | None = None
    failure: Annotated[str, Meta(max_length=300)] = ""
    """Why it has no listener."""

    closing: bool = False
    """Unless it is told again, the port may be closed before a job could use it."""

    findings: Annotated[tuple[Finding, ...], Meta(max_length=MAX_FINDINGS)] = ()


class Password(NamedTuple):
    label: bytes
    """Said first, so that the listener knows which secret is meant. It answers nobody who has none."""

    secret: bytes


class Probe(Struct, array_like=True, frozen=True):
    listener: int
    port: int
    addresses: tuple[str, ...]
    same_host: bool
    password: Password


def keyed_hash(key: bytes, *parts: bytes) -> bytes:
    return hmac.digest(key, b" ".join(parts), "sha256")[:LABEL_BYTES]


def gang_password(secret: bytes) -> Password:
    return Password(keyed_hash(secret, b"label"), secret)


def probe_password(key: bytes, salt: bytes) -> Password:
    """The listener works it out again from the label. Its holder cannot pass for the listener to anyone else."""
    salt = salt[: LABEL_BYTES // 2]
    label = (salt + keyed_hash(key, b"label", salt))[:LABEL_BYTES]
    return Password(label, keyed_hash(key, b"secret", label))


def read_address(text: str) -> Address | None:
    """None unless a worker could have it. Nothing else is dialled, whatever another worker claims."""
    try:
        address = ip_interface(text)
    except ValueError:
        return None
    return address if "%" not in text and is_ordinary(address.ip) else None


def is_ordinary(ip: IPv4Address | IPv6Address) -> bool:
    is_special = ip.is_link_local or ip.is_multicast or ip.is_reserved or (ip.version == 4 and ip.packed[0] == 0)
    return not is_special or ip == IPv6Address("::1")
