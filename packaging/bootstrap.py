"""Set everything up in `.venv`, then do one thing: `demo`, `test`, or just `setup`.

It needs only Python 3.11. System packages are installed where that is allowed; otherwise the
exact line is printed.
"""

import ctypes
import hashlib
import os
import runpy
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
# The tests mostly wait, so two at once halve the time. More would disturb those that time things.
PYTEST = ["-m", "pytest", "-q", "--numprocesses=2", "--dist=worksteal"]
TEST_PROGRAMS = {"curl": "curl", "nginx": "nginx-light", "redis-server": "redis-server"}


def lacking_packages(testing: bool) -> list[str]:
    libraries = runpy.run_path(str(ROOT / "gui" / "app" / "system_libraries.py"))[
        "SYSTEM_LIBRARIES"
    ]
    lacking = [] if find_spec("ensurepip") else ["python3-venv"]
    for name, package in libraries.items():
        try:
            ctypes.CDLL(name)
        except OSError:
            lacking.append(package)
    if not any(Path("/usr/share/fonts").rglob("*.[ot]tf")):
        lacking.append("fonts-dejavu-core")
    path = f"{os.environ.get('PATH', '')}:/usr/sbin"
    programs = [
        package for name, package in TEST_PROGRAMS.items() if not shutil.which(name, path=path)
    ]
    return lacking + programs * testing


def install_system_packages(packages: list[str]) -> None:
    sudo = [] if os.geteuid() == 0 else ["sudo", "-n"]
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    install = [*apt, "install", "-y", "--no-install-recommends", *packages]
    if all(map(shutil.which, [apt[0], "apt-get"])):
        print("Installing", *packages, flush=True)
        subprocess.call([*apt, "update"])
        if subprocess.call(install, stdout=subprocess.DEVNULL) == 0:
            return
    print("Some system packages are missing. On Debian or Ubuntu, run:")
    print("  sudo apt-get install", *packages, flush=True)


def install_python_packages(developing: bool) -> None:
    target, constraints = ".[dev]" if developing else ".", ROOT / "packaging" / "constraints.txt"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + constraints.read_bytes())
    stamp = VENV / f"installed-{'dev' if developing else 'app'}-{wanted.hexdigest()[:12]}"
    if not stamp.exists():
        print("Installing Python packages into .venv", flush=True)
        subprocess.check_call([sys.executable, "-m", "venv", str(VENV)])
        pip = [str(PYTHON), "-m", "pip", "install", "-q", "--disable-pip-version-check"]
        subprocess.check_call([*pip, "-c", str(constraints), "-e", target], cwd=ROOT)
        stamp.touch()


def main() -> int:
    task, *rest = sys.argv[1:] or [""]
    if task not in ("demo", "test", "setup") or sys.version_info < (3, 11):
        print(__doc__)
        return 2
    if sys.platform == "linux" and (packages := lacking_packages(task == "test")):
        install_system_packages(packages)
    try:
        install_python_packages(task != "demo")
    except subprocess.CalledProcessError:
        print("The set-up failed; the messages above say why.")
        return 1
    if task == "setup":
        return 0
    command = ["main.py", "demo"] if task == "demo" else PYTEST
    try:
        return subprocess.call([str(PYTHON), *command, *rest], cwd=ROOT)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
