"""The environment in which Ray contacts nothing but this machine, and admits nobody else."""

import secrets
from pathlib import Path

from harness.processes import OFFLINE


def private_environment(home: Path) -> dict[str, str]:
    """It must be in place before Ray is imported. `home` is an empty folder."""
    # Without this file Ray asks three clouds' metadata services where it runs, even with usage reports switched off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return OFFLINE | {
        "HOME": str(home),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # which on Linux too means: listen on loopback alone
        "RAY_USAGE_STATS_REPORT_URL": "",  # a head node may otherwise report that its reports are off
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
