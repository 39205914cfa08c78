"""Which URLs a setting may hold. Nothing here resolves a name or opens a connection."""

import ipaddress
import socket
from urllib.parse import urlsplit

# IPv6 ranges whose last 32 bits are an IPv4 address: mapped, compatible, translated, NAT64.
_CARRY_IPV4 = [
    ipaddress.IPv6Network(network)
    for network in ("::ffff:0:0/96", "::/96", "::ffff:0:0:0/96", "64:ff9b::/96")
]


def endpoint(url: str) -> str:
    """The base URL of a server, without a trailing slash. The error never repeats the URL."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        host_and_port = parts.netloc.rpartition("@")[2]
        if "[" in host_and_port or "]" in host_and_port:
            address, _, rest = host_and_port.partition("]")
            ipaddress.IPv6Address(address.removeprefix("["))
            usable = usable and address[0] == "[" and rest[:1] in ("", ":")
    except ValueError:
        usable = False
    # Parsers disagree on where a host ends if it holds a backslash or white space.
    if not usable or not url.isprintable() or " " in url or "\\" in url or parts.netloc[-1] == ":":
        raise ValueError(
            "must be an http(s) URL with a valid host and port, such as http://127.0.0.1:8000/v1"
        )
    if "@" in parts.netloc or "?" in url or "#" in url:
        raise ValueError("must not hold a user, a password, a query or a fragment")
    return url.rstrip("/")


def require_public(url: str) -> None:
    """Refuses a host name too, since what it resolves to can change after the check."""
    address = _address(urlsplit(url).hostname or "")
    if address is None:
        raise ValueError("base_url has a host name, which needs allow_private_url = true")
    if not address.is_global or address.is_multicast or address.is_reserved or _site_local(address):
        raise ValueError("base_url has a non-public address, which needs allow_private_url = true")


def _site_local(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    return isinstance(address, ipaddress.IPv6Address) and address.is_site_local


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    if ":" not in host:
        try:
            # Reads every spelling that a connection would: decimal, octal, hexadecimal, short.
            return ipaddress.IPv4Address(socket.inet_aton(host))
        except (OSError, ValueError):
            return None
    address = ipaddress.IPv6Address(host)
    if any(address in network for network in _CARRY_IPV4):
        return ipaddress.IPv4Address(address.packed[-4:])
    return address.sixtofour or address
