"""Which proxy a request goes through. httpx's own reading of the variables raises on values that curl takes."""

import re
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies

from tracegold.errors import Problem

SCHEMES = ("http", "https", "socks5", "socks5h")
DEFAULT_PORTS = {"http": 80, "https": 443}


def is_loopback(url: str) -> bool:
    """Whether a URL names this machine."""
    host = (urlsplit(url).hostname or "").rstrip(".")
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def proxy_for(url: str, env: Mapping[str, str]) -> str | None:
    """The proxy for a URL, if any. Where `env` says nothing of proxies, the system's settings count."""
    if is_loopback(url):
        return None
    # A name in lower case wins, as in curl.
    names = sorted(name for name in env if name.lower().endswith("_proxy"))
    proxies = {name.lower().removesuffix("_proxy"): env[name].strip() for name in names} or getproxies()
    scheme = urlsplit(url).scheme
    kind = scheme if proxies.get(scheme) else "all"
    proxy = proxies.get(kind)
    if not proxy or any(_covers(entry, url) for entry in re.findall(r"[^\s,]+", proxies.get("no", "").lower())):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    with suppress(ValueError):
        parts = urlsplit(proxy)
        if parts.scheme in SCHEMES and parts.hostname and parts.port != 0 and proxy.isprintable():
            return proxy
    # The value is not quoted, since it may hold a password.
    raise Problem(f"{kind.upper()}_PROXY is not a proxy's URL. Write it like http://HOST:PORT or socks5://HOST:PORT")


def _covers(entry: str, url: str) -> bool:
    """Whether an entry of NO_PROXY covers a URL. It is `*`, a network, or a domain or address with an optional port."""
    target = urlsplit(url)
    host = target.hostname or ""
    with suppress(ValueError):
        return entry == "*" or ip_address(host) in ip_network(entry, strict=False)
    try:
        listed = urlsplit(entry if "://" in entry else f"//{entry}")
        same_port = listed.port in (None, target.port or DEFAULT_PORTS.get(target.scheme))
    except ValueError:
        return False
    domain = (listed.hostname or "").lstrip("*.")
    return bool(domain) and same_port and listed.scheme in ("", target.scheme) and f".{host}".endswith(f".{domain}")
