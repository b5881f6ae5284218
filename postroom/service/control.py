"""Installs, inspects and removes the service. Each user has at most one, for one home folder."""

import platform
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
from filelock import FileLock, Timeout

from pipeline.errors import InvalidArgument, NotSupported, PostroomError, Unavailable
from pipeline.model import DEFAULT_PORT
from postroom.process_lock import ProcessLock
from postroom.service.definition import Service
from postroom.service.launchd import Launchd
from postroom.service.service_manager import ServiceManager, wait_until
from postroom.service.systemd import Systemd
from postroom.service.task_scheduler import TaskScheduler

MANAGERS: dict[str, type[ServiceManager]] = {"Linux": Systemd, "Darwin": Launchd, "Windows": TaskScheduler}


@dataclass(frozen=True)
class Status:
    service: Service
    enabled: bool
    running: bool
    url: str | None  # None unless the service answers


def service_manager() -> ServiceManager:
    if platform.system() not in MANAGERS:
        raise NotSupported("The service needs Linux, macOS or Windows. Run `postroom serve` instead.")
    return MANAGERS[platform.system()]()


def install(home: Path, host: str | None = None, port: int | None = None, *, replace: bool = False) -> Service:
    """Starts the service, or restarts it, without waiting for an answer. After a failure, things are as before.

    A host or port that is not given stays as it was for this home folder.
    """
    manager = service_manager()
    manager.check_session()
    previous = _installed(manager)
    defaults = previous if previous and previous.home == home else Service(home, "127.0.0.1", DEFAULT_PORT)
    service = Service(home, host or defaults.host, port or defaults.port)
    if manager.file.exists() and not replace and not (previous and previous.home == home):
        owner = f"serves another home folder, {previous.home}" if previous else "was not written by Postroom"
        raise InvalidArgument(f"{manager.file} {owner}. To replace it, run `postroom service install --replace`.")
    _check_address(service, previous if previous and _is_running(previous) else None)

    content = manager.render(service.python_arguments())
    previous_content = manager.file.read_bytes() if manager.file.exists() else None
    try:
        if previous_content is not None:
            _stop(manager, previous)
        _start(manager, content)
    except (PostroomError, OSError, KeyboardInterrupt):
        with suppress(PostroomError):
            manager.stop()
        if previous_content is None:
            manager.file.unlink(missing_ok=True)
        else:
            with suppress(PostroomError):
                _start(manager, previous_content)
        raise
    return service


def uninstall() -> Service | None:
    """Returns the service that was removed, if there was one. Its home folder and its log stay."""
    manager = service_manager()
    if service := _installed(manager):
        manager.check_session()
        _stop(manager, service)
        manager.file.unlink()
    elif manager.file.exists():
        raise InvalidArgument(f"{manager.file} was not written by Postroom, so it was left as it is.")
    return service


def status() -> Status | None:
    """Returns None if no service is installed."""
    manager = service_manager()
    if service := _installed(manager):
        return Status(service, manager.is_enabled(), _is_running(service), _answering_url(service))
    return None


def wait_for_answer(service: Service) -> str:
    """Returns the URL of the service."""
    wait_until(lambda: _answering_url(service))
    if url := _answering_url(service):
        return url
    raise Unavailable(f"The service is installed, but it does not answer yet. See {service.log_file}")


def _installed(manager: ServiceManager) -> Service | None:
    try:
        return Service.from_options(manager.parse(manager.file.read_bytes()))
    except (FileNotFoundError, ValueError):
        return None


def _check_address(service: Service, running: Service | None) -> None:
    """Fails now on what would make the service fail at each start."""
    from postroom.web.server import listen

    if not (running and running.home == service.home) and (url := _serve_url(service.home)):
        raise InvalidArgument(f"`postroom serve` is already running for this home folder, at {url}. Stop it first.")
    listen(service.host, 0 if running and running.port == service.port else service.port).close()


def _start(manager: ServiceManager, content: bytes) -> None:
    manager.file.parent.mkdir(parents=True, exist_ok=True)
    manager.file.unlink(missing_ok=True)  # it may be a link, as a masked systemd unit is
    manager.file.write_bytes(content)
    manager.file.chmod(0o644)  # launchd refuses a file that the group may write
    manager.start()


def _stop(manager: ServiceManager, service: Service | None) -> None:
    manager.stop()
    if service and not wait_until(lambda: not _is_running(service)):
        raise Unavailable(f"The service did not stop. See {service.log_file}")


def _is_running(service: Service) -> bool:
    """Tests the service's lock, because `schtasks` reports a task's state only in the user's language."""
    if not service.home.is_dir():
        return False
    try:
        with FileLock(service.lock_file, timeout=0):
            return False
    except Timeout:
        return True


def _serve_url(home: Path) -> str | None:
    return ProcessLock(home, "serve").url() if home.is_dir() else None


def _answering_url(service: Service) -> str | None:
    if _is_running(service) and (url := _serve_url(service.home)):
        with suppress(httpx.HTTPError):
            httpx.get(f"{url}/healthz", timeout=5, trust_env=False).raise_for_status()
            return url
    return None
