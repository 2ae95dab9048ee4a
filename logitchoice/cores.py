"""How many cores this process is allowed to keep busy."""

import math
import os
from functools import cache
from pathlib import Path

_MOST_THREADS = 8  # Beyond this, the interpreter's lock takes back what more threads gain.


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _group_quota(group: Path) -> float:
    """One control group's quota in cores, by version 2's file or version 1's pair. "max" and -1 mean none."""
    words = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
    if len(words) != 2 or not words[0].isdigit():
        return math.inf
    return math.ceil(int(words[0]) / int(words[1]))


@cache
def quota(root: Path = Path("/sys/fs/cgroup"), memberships: Path = Path("/proc/self/cgroup")) -> float:
    """The tightest quota of this process's control groups and their parents, as containers set. Infinite if none."""
    quotas = [math.inf]
    for membership in _words(memberships):
        controllers, _, path = membership.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            group = Path(path.lstrip("/"))
            quotas += [_group_quota(root / controllers / each) for each in (group, *group.parents)]
    return min(quotas)


def _affinity() -> int:
    # Only some systems can bind a process to cores.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _requested() -> float:
    """``OMP_NUM_THREADS``, by which schedulers and joblib share out a machine. It may list nested levels."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) if outermost.isdecimal() and int(outermost) else math.inf


def default_threads() -> int:
    return int(min(_affinity(), quota(), _requested(), _MOST_THREADS))
