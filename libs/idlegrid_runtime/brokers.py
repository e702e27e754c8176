"""A broker's URL, which may name every node of a cluster: amqp://USER:PASSWORD@a:5672,b:5672,c:5672/VHOST.

With amqps://, `?cafile=PATH` names the authority that the nodes' certificates must come from, in place of the system's.
"""

import re
import ssl
from dataclasses import dataclass

from yarl import URL

from idlegrid_model.errors import InvalidError

_FORM = re.compile(r"(?P<start>amqps?://(?:[^/?#]*@)?)(?P<servers>[^/?#@\s]+)(?P<end>(?:[/?][^#]*)?)")


@dataclass(frozen=True, repr=False)
class Brokers:
    nodes: tuple[URL, ...]
    """A whole URL for each. They differ only in host and port."""

    @classmethod
    def parse(cls, url: str) -> "Brokers":
        try:
            if form := _FORM.fullmatch(url):
                nodes = tuple(URL(form["start"] + server + form["end"]) for server in form["servers"].split(","))
                if all(node.host and node.port != 0 for node in nodes):
                    return cls(nodes)
        except ValueError:
            pass
        # The URL is not repeated, because it holds a password.
        raise InvalidError(
            "IDLEGRID_AMQP_URL must look like amqp://USER:PASSWORD@HOST:PORT/VHOST, with commas between the HOST:PORT "
            "of a cluster's nodes, and any /, ?, # or @ in the password percent-encoded"
        )

    @property
    def user(self) -> str:
        return self.nodes[0].user or "guest"

    @property
    def password(self) -> str:
        return self.nodes[0].password or "guest"

    @property
    def vhost(self) -> str:
        return self.nodes[0].path[1:] or "/"

    def tls_context(self) -> ssl.SSLContext | None:
        """None unless the URL names an authority."""
        if (path := self.nodes[0].query.get("cafile")) is None:
            return None
        if self.nodes[0].scheme != "amqps":
            raise InvalidError("IDLEGRID_AMQP_URL has a cafile, and so must start with amqps://")
        try:
            return ssl.create_default_context(cafile=path)
        except OSError as error:
            raise InvalidError(
                f"the cafile in IDLEGRID_AMQP_URL, {path}, is no certificate: {error.strerror}"
            ) from None
