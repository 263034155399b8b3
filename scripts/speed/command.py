"""Twinsor's side: what the `twinsor` command prints as JSON."""

import json
import os
import subprocess
import sys
from typing import Any

from .work import Record


def run_json(command: list[str], timeout: float) -> Any:
    """What the command prints, even if it then fails. None if it crashes or hangs."""
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, timeout=timeout, check=False)
        return json.loads(done.stdout)
    except (subprocess.TimeoutExpired, json.JSONDecodeError):
        print(f"no result from `{' '.join(command)}`", file=sys.stderr)
        return None


def describe(binary: str, spec: str) -> Record:
    """What `twinsor devices` says of the device that `spec` opens."""
    command = [binary, "devices", "--json"]
    environment = os.environ | {"TWINSOR_DEVICE": spec}
    done = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=False)
    if done.returncode != 0:
        raise SystemExit(f"error: cannot open the device `{spec}`")
    report = json.loads(done.stdout)
    devices = (device for platform in report["platforms"] for device in platform["devices"])
    for device in devices:
        if device["spec"] == report["best"]:
            return dict(device)
    raise SystemExit(f"error: `{spec}` is a twin, whose speed is not worth comparing")
