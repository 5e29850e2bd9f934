"""Installs the last commit the ways that users do, and uses it with no network but loopback."""

import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

pytestmark = [pytest.mark.install, pytest.mark.timeout(1800)]

ROOT = Path(__file__).parents[2]
OUTSIDE = dict(os.environ)  # installers may need the proxy variables that other tests lose
PYTHONS = os.environ.get("FANFOLD_TEST_PYTHONS", "").split() or [sys.executable]
LARGEST = 150e6  # bytes on disk, without bytecode
OFFLINE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', "sh"]


def run(*command, cwd=None, **variables):
    done = subprocess.run(command, cwd=cwd, env=OUTSIDE | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """With its sdist, and the wheel that is built from that, in dist/."""
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", ROOT, folder)
    run("uv", "build", cwd=folder)
    return folder


def built(clone, suffix):
    (file,) = (clone / "dist").glob(f"*{suffix}")
    return file


def with_pip(python, source, folder):
    run(python, "-m", "venv", folder)
    run(folder / "bin/pip", "install", source)


def with_uv_tool(python, source, folder, *flags):
    places = {"UV_TOOL_DIR": str(folder / "tools"), "UV_TOOL_BIN_DIR": str(folder / "bin")}
    run("uv", "tool", "install", "--python", python, *flags, source, **places)


def use(folder):
    script = Path(__file__).with_name("use.py")
    command = [*OFFLINE, sys.executable, script, folder / "bin/fanfold"]
    run(*command, cwd=folder, PYTHONPATH=str(ROOT / "tests"))


def on_disk(folder, *left_out):
    files = (path for path in folder.rglob("*") if not path.is_symlink())
    kept = (path for path in files if not any(part.startswith(left_out) for part in path.parts))
    return sum(path.stat().st_blocks * 512 for path in kept)


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("install", [with_pip, with_uv_tool])
@pytest.mark.parametrize("python", PYTHONS)
def test_an_install_works_offline(clone, tmp_path, python, install, source):
    install(
        python, built(clone, ".whl") if source == "wheel" else f"git+{clone.as_uri()}", tmp_path
    )
    (packages,) = tmp_path.rglob("site-packages")
    installers = ("pip", "setuptools", "pkg_resources")
    whole, bare = on_disk(packages, *installers), on_disk(packages, *installers, "__pycache__")
    print(f"{whole / 1e6:.0f} MB on disk, {bare / 1e6:.0f} MB without bytecode")
    assert bare < LARGEST
    use(tmp_path)


def test_the_oldest_releases_that_are_allowed_work(clone, tmp_path):
    run("uv", "venv", "--python", PYTHONS[0], "--allow-existing", tmp_path)
    oldest = ("--resolution", "lowest-direct", "--requirements", clone / "pyproject.toml")
    run("uv", "pip", "install", "--python", tmp_path / "bin/python", *oldest, built(clone, ".whl"))
    use(tmp_path)


def test_the_distributions_hold_the_right_files(clone):
    tracked = set(run("git", "ls-files", cwd=clone).splitlines())
    with tarfile.open(built(clone, ".tar.gz")) as sdist:
        assert {name.partition("/")[2] for name in sdist.getnames()} == tracked | {"PKG-INFO"}
    with zipfile.ZipFile(built(clone, ".whl")) as wheel:
        about = {name for name in wheel.namelist() if ".dist-info/" in name}
        code = {f"src/{name}" for name in set(wheel.namelist()) - about}
    assert code == {name for name in tracked if name.startswith("src/")}
    assert {"LICENSE", "NOTICE"} <= {name.rpartition("/")[2] for name in about}
