"""What each of our containers may do, in the Engine API's own terms. Nothing here calls Docker."""

import math
from enum import IntEnum
from typing import Any

from labrun_orchestrator.labs.limits import Limits
from labrun_orchestrator.settings import MB, Settings

_LEARNER = "1000:1000"
_BUILD_SECONDS = 30 * 60
_PATH = "/opt/labrun/installers:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_THREAD_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT")

# The link is the attach stream: it stays open between workers, and nothing of it is logged.
_LINKED = {"OpenStdin": True, "StdinOnce": False, "Tty": False, "Entrypoint": [""]}
# A limit of 0 does not hold for a dump that is piped to apport or systemd-coredump. One of 1 does.
_NO_CORE_DUMPS = {"Name": "core", "Soft": 1, "Hard": 1}
_CONFINED = {
    "NetworkMode": "none",
    "ReadonlyRootfs": True,
    "CapDrop": ["ALL"],
    "SecurityOpt": ["no-new-privileges"],
    "LogConfig": {"Type": "none"},
    # No restart policy: only the worker knows which home a container may have.
    "AutoRemove": True,
    "Init": False,
}


class Priority(IntEnum):
    """A container's share of a busy CPU. compose.yaml has the platform's too."""

    LAST = 2
    LONG_AT_WORK = 8
    USUAL = 128
    URGENT = 1024
    PLATFORM = 4096


def lab(
    image: str, limits: Limits, home: dict[str, Any], volumes: dict[str, str], settings: Settings
) -> dict[str, Any]:
    """`volumes` are mounted read-only, and are given by their paths in the lab."""
    return _LINKED | {
        "Image": image,
        "Cmd": ["/usr/bin/python3", "-I", "-m", "labrun_lab.agent"],
        "User": _LEARNER,
        "Hostname": "jupyter",
        "WorkingDir": "/",
        "Env": [
            f"PATH={_PATH}:/home/learner/.local/bin",
            "USER=learner",
            "SHELL=/bin/bash",
            "EDITOR=nano",
            f"TZ={settings.time_zone}",
            "PIP_DISABLE_PIP_VERSION_CHECK=1",
            "PIP_NO_CACHE_DIR=1",
            "IPYTHONDIR=/run/labrun/ipython",
            "JUPYTER_RUNTIME_DIR=/run/labrun/jupyter",
            "MPLCONFIGDIR=/run/labrun/matplotlib",
            # By default these pools start a thread for each of the host's cores.
            *(f"{name}={math.ceil(limits.cpus)}" for name in _THREAD_POOLS),
        ],
        "HostConfig": _CONFINED
        | {
            "Runtime": settings.runtime or "",
            "Memory": limits.memory_mb * MB,
            "MemorySwap": limits.memory_mb * MB,
            "CpuPeriod": 100_000,
            "CpuQuota": int(limits.cpus * 100_000),
            "PidsLimit": limits.processes,
            "OomScoreAdj": 500,
            "Ulimits": [
                {"Name": "nofile", "Soft": 1024, "Hard": 4096},
                _NO_CORE_DUMPS,
            ],
            "ShmSize": limits.memory_mb * MB // 16,
            "Tmpfs": {
                "/tmp": f"exec,mode=1777,size={limits.memory_mb // 4}m,nr_inodes=20k",
                "/run/labrun": "uid=1000,gid=1000,mode=0700,size=16m,nr_inodes=2k",
            },
            "Mounts": [home, *(_volume(*each) | {"ReadOnly": True} for each in volumes.items())],
        },
    }


def with_priority(lab: dict[str, Any], priority: Priority) -> dict[str, Any]:
    return lab | {"HostConfig": lab["HostConfig"] | {"CpuShares": int(priority)}}


def with_write_limit(lab: dict[str, Any], mb_per_second: int) -> dict[str, Any]:
    """Limits writing to the home, unless that is a folder, which has no device of its own."""
    home = lab["HostConfig"]["Mounts"][0]["VolumeOptions"]["DriverConfig"]["Options"]
    if home["type"] != "ext4" or not mb_per_second:
        return lab
    limit = {"Path": home["device"], "Rate": mb_per_second * MB}
    return lab | {"HostConfig": lab["HostConfig"] | {"BlkioDeviceWriteBps": [limit]}}


def home_mount(path: str, kind: str, labels: dict[str, str]) -> dict[str, Any]:
    """A nameless volume, which goes with its container. The home behind it stays."""
    if kind == "ext4":
        # Without `noinit_itable`, ext4 would write out all the sparse file's inode tables.
        options = {"type": "ext4", "o": "discard,noinit_itable,nosuid,nodev"}
    else:
        options = {"type": "none", "o": "bind"}
    return {
        "Type": "volume",
        "Target": "/home/learner",
        "VolumeOptions": {
            "NoCopy": True,
            "Labels": labels,
            "DriverConfig": {"Name": "local", "Options": options | {"device": path}},
        },
    }


def keeper(image: str, volumes: dict[str, str], *, quota: bool) -> dict[str, Any]:
    host: dict[str, Any] = _CONFINED | {
        "CapAdd": ["CHOWN", "DAC_OVERRIDE", "FOWNER"],
        "Tmpfs": {"/tmp": "size=16m"},
        "Mounts": [_volume(*each) for each in volumes.items()],
    }
    if quota:
        host["CapAdd"] += ["SYS_ADMIN", "MKNOD"]
        # SELinux lets no labelled container at the loop devices.
        host["SecurityOpt"] = [*host["SecurityOpt"], "label=disable"]
        host["DeviceCgroupRules"] = ["b 7:* rwm"]
        control = "/dev/loop-control"
        host["Devices"] = [
            {"PathOnHost": control, "PathInContainer": control, "CgroupPermissions": "rwm"}
        ]
    return _LINKED | {
        "Image": image,
        "Cmd": ["/usr/bin/python3", "-I", "-m", "labrun_lab.keeper"],
        "User": "0:0",
        "HostConfig": host,
    }


def build_gate(
    image: str,
    scratch: dict[str, Any],
    arguments: list[str],
    network: str | None,
    proxy: dict[str, str],
) -> dict[str, Any]:
    """Holds a build's scratch disk and its network. It runs nothing of a course's."""
    return _building(
        image,
        "labrun_lab.building.gate",
        arguments,
        NetworkMode=network or "default",
        Mounts=[scratch | {"Target": "/opt/packages"}],
    ) | {"Env": [f"{name}={value}" for name, value in proxy.items()]}


def build(image: str, gate: str, arguments: list[str]) -> dict[str, Any]:
    """Runs a course's installers. It can write only to its gate's scratch disk."""
    return _building(
        image,
        "labrun_lab.building",
        arguments,
        VolumesFrom=[gate],
        Tmpfs={"/tmp": "exec,size=256m"},
    )


def package_store(
    image: str, volume: str, arguments: list[str], gate: str | None
) -> dict[str, Any]:
    return _building(
        image,
        "labrun_lab.building.store",
        arguments,
        CapAdd=["DAC_OVERRIDE"],
        Mounts=[_volume("/opt/store", volume)],
        VolumesFrom=[f"{gate}:ro"] if gate else [],
    ) | {"User": "0:0"}


def _building(image: str, module: str, arguments: list[str], **host: Any) -> dict[str, Any]:
    limits = {"Memory": 4096 * MB, "PidsLimit": 1024, "Ulimits": [_NO_CORE_DUMPS], "CpuShares": 128}
    logged = {
        "LogConfig": {"Type": "json-file", "Config": {"max-size": "10m"}},
        "AutoRemove": False,
    }
    return {
        "Image": image,
        "Entrypoint": [""],
        "Cmd": ["timeout", "-vk5", str(_BUILD_SECONDS), "python3", "-Ium", module, *arguments],
        "User": _LEARNER,
        "HostConfig": _CONFINED | limits | logged | host,
    }


def _volume(path: str, name: str) -> dict[str, Any]:
    return {"Type": "volume", "Source": name, "Target": path, "VolumeOptions": {"NoCopy": True}}


def redis(password: str, port: int) -> dict[str, Any]:
    return {
        "Image": "redis:8",
        "Cmd": ["redis-server", "--save", "", "--requirepass", password],
        "ExposedPorts": {"6379/tcp": {}},
        "HostConfig": {
            "PortBindings": {"6379/tcp": [{"HostIp": "127.0.0.1", "HostPort": str(port)}]},
            "RestartPolicy": {"Name": "always"},
            "CpuShares": int(Priority.PLATFORM),
        },
    }


def network_setting(image: str, setting: str) -> dict[str, Any]:
    """Ends with 0 if the setting is on. Each network has its own, so it looks from the host's."""
    return {
        "Image": image,
        "Cmd": ["grep", "-qx", "1", f"/proc/sys/{setting.replace('.', '/')}"],
        "User": _LEARNER,
        "HostConfig": _CONFINED | {"NetworkMode": "host", "AutoRemove": False},
    }
