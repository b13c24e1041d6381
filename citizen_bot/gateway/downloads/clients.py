"""The settings that make the programs in a container use the download proxy and trust it."""

from typing import NamedTuple

from citizen_bot.gateway.downloads.authority import authority_certificate

CERTIFICATE_PATH = "/opt/citizen/downloads/ca.pem"
_WGET_PATH = "/opt/citizen/downloads/wgetrc"
_APT_PATH = "/etc/apt/apt.conf.d/zz-citizen-bot"  # apt reads these in order, and the last wins.

# Not "[::1]", on which httpx raises an error.
_DIRECT_HOSTS = ("localhost", "127.0.0.1", "0.0.0.0", "::1", "sandbox")
_CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "NPM_CONFIG_CAFILE",
)
# While recording, a client hears nothing until the proxy has the whole body.
_PATIENCE_SECONDS = 900


class ClientSettings(NamedTuple):
    """Variables for every command, and files by absolute path, for every user to read."""

    env: dict[str, str]
    files: dict[str, bytes]


def client_settings(port: int) -> ClientSettings:
    """Return the settings for a container in which 127.0.0.1:`port` leads to the proxy.

    Raises PrerequisiteError if the proxy's certificate cannot be kept in the cache.
    """
    proxy = f"http://127.0.0.1:{port}"
    env = {
        **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), proxy),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(_DIRECT_HOSTS)),
        **dict.fromkeys(_CERTIFICATE_VARIABLES, CERTIFICATE_PATH),
        **dict.fromkeys(
            ("PIP_TIMEOUT", "UV_HTTP_TIMEOUT", "CARGO_HTTP_TIMEOUT"), str(_PATIENCE_SECONDS)
        ),
        "npm_config_fetch_timeout": str(_PATIENCE_SECONDS * 1000),
        "NODE_USE_ENV_PROXY": "1",
        "SYSTEM_WGETRC": _WGET_PATH,
        # These requests depend on the date or on what else is installed, so they would be misses.
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "npm_config_update_notifier": "false",
        "npm_config_audit": "false",
    }
    files = {
        CERTIFICATE_PATH: authority_certificate(),
        _WGET_PATH: f"ca_certificate = {CERTIFICATE_PATH}\n".encode(),
        _APT_PATH: _apt_settings(proxy),
    }
    return ClientSettings(env, files)


def _apt_settings(proxy: str) -> bytes:
    """In a file, so that they also hold under sudo."""
    settings = {
        "https::CaInfo": CERTIFICATE_PATH,
        "Check-Valid-Until": "false",  # A recorded index is replayed after it has expired.
        "PDiffs": "false",  # Which patches apt asks for depends on the indexes that it has.
    }
    for scheme in ("http", "https"):
        settings[f"{scheme}::Proxy"] = proxy
        settings[f"{scheme}::Timeout"] = str(_PATIENCE_SECONDS)
        names = (host for host in _DIRECT_HOSTS if ":" not in host)
        settings |= {f"{scheme}::Proxy::{host}": "DIRECT" for host in names}
    return "".join(f'Acquire::{name} "{value}";\n' for name, value in settings.items()).encode()
