import asyncio
import gc
import inspect
import os
import socket
import tempfile
from pathlib import Path

import pytest

from support import DATA

for name in ("NO_COLOR", "TEXTUAL_THEME", "BATCHLENS_ASCII", "BATCHLENS_CACHE_SIZE"):
    os.environ.pop(name, None)
for name in list(os.environ):
    if name.startswith(("AWS_", "BATCHLENS_MAX_FETCH")):
        del os.environ[name]
# No test may reach a public host, or use real keys. This port is ours, and refuses connections.
_closed_port = socket.socket()
_closed_port.bind(("127.0.0.1", 0))
for name in ("HF_ENDPOINT", "AWS_ENDPOINT_URL"):
    os.environ[name] = f"http://127.0.0.1:{_closed_port.getsockname()[1]}"
for name in ("HF_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
    os.environ[name] = f"dummy-{name.lower()}"
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)  # Loopback.
# As the command line does. With the default, a quarter of the run goes to collecting garbage.
gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def new_folder(tmp_path_factory):
    """`mktemp` lists all the folders made so far, which is slow with thousands of tests."""
    parent = tmp_path_factory.mktemp("folders")
    return lambda: Path(tempfile.mkdtemp(dir=parent))


@pytest.fixture(autouse=True)
def cache(new_folder, monkeypatch):
    folder = new_folder()
    monkeypatch.setenv("BATCHLENS_CACHE_DIR", str(folder))
    return folder


@pytest.fixture(scope="session", autouse=True)
def _user_folders_of_wider_fixtures(tmp_path_factory):
    """Fixtures of a module or the session are set up before those of a test."""
    folder = tmp_path_factory.mktemp("user")
    os.environ["XDG_DATA_HOME"] = str(folder / "data")
    os.environ["XDG_STATE_HOME"] = str(folder / "state")


@pytest.fixture(autouse=True)
def user_folder(new_folder, monkeypatch):
    """Marks go to `data` in it, and what the app remembers goes to `state`."""
    folder = new_folder()
    monkeypatch.setenv("XDG_DATA_HOME", str(folder / "data"))
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / "state"))
    return folder


@pytest.fixture
def in_data(monkeypatch):
    """Where the conformance cases' relative paths start."""
    monkeypatch.chdir(DATA)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory, but for a link to the conformance corpora."""
    (tmp_path / "corpora").symlink_to(DATA / "corpora")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    from batchlens.demo import make_demo

    return make_demo(tmp_path_factory.mktemp("demo"))


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run the app's tests, which are coroutines."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    names = inspect.signature(pyfuncitem.obj).parameters
    test = pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names})
    # No test waits for the clock. This only ends one that hangs, however busy the machine is.
    asyncio.run(asyncio.wait_for(test, 900))
    return True
