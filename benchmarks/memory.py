"""Peak memory, on Linux."""

from pathlib import Path


def peak_gigabytes() -> float:
    """Of this program alone; `getrusage` would count what the parent held when it started this one."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e9
