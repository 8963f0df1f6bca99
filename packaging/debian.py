"""Making the `.deb` from the frozen folder."""

import gzip
import re
import shutil
import subprocess
import time
from email.utils import formatdate
from pathlib import Path

from assets import ROOT, png

APP_ID = "app.sluiceway.Sluiceway"
MAINTAINER = "The Sluiceway authors <maintainers@sluiceway.invalid>"
LINUX = ROOT / "packaging" / "linux"
DESCRIPTION = """send a queue of work as fast as its limits allow
 A window and a terminal command over a prioritized, rate-limited dispatcher,
 for HTTP and LLM APIs, commands and Python agents. It plots the work live,
 says why a job waits, and runs load experiments."""


def _output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def dependencies(folder: Path) -> list[str]:
    """The packages that own the libraries which the bundle needs and does not carry."""
    files = [
        p for p in folder.rglob("*") if p.is_file() and (".so" in p.name or p.parent == folder)
    ]
    headers = _output("objdump", "-p", *files)
    needed = set(re.findall(r"NEEDED\s+(\S+)", headers)) - {path.name for path in files}
    machine = _output("dpkg", "--print-architecture").strip()
    packages = {"ca-certificates", "fonts-dejavu-core"}
    for name in needed:
        owners = re.findall(
            rf"^(\S+):{machine}: ", _output("dpkg", "-S", f"*/{name}"), re.MULTILINE
        )
        if owners:
            packages.add(owners[0])
        elif "wayland" not in name:  # Only a Wayland desktop needs these, and it has them.
            raise SystemExit(f"no installed package owns {name}")
    glibc = _output("getconf", "GNU_LIBC_VERSION").split()[-1]
    return sorted(f"libc6 (>= {glibc})" if name == "libc6" else name for name in packages)


def build_deb(folder: Path, version: str, into: Path) -> Path:
    tree, machine = ROOT / "build" / "deb", _output("dpkg", "--print-architecture").strip()
    shutil.rmtree(tree, ignore_errors=True)
    shutil.copytree(folder, tree / "usr/lib/sluiceway", symlinks=True)
    changes = f"sluiceway ({version}) stable; urgency=low\n\n  * Release {version}.\n\n"
    changes += f" -- {MAINTAINER}  {formatdate(localtime=True)}\n"
    facts = (LINUX / "metainfo.xml").read_text().format(version=version, date=time.strftime("%F"))
    notice = (ROOT / "resources/licences/NOTICE.txt").read_text()
    notice += "\nThe texts are also in /usr/share/common-licenses/LGPL-3 and GPL-3.\n\n"
    shared = {
        f"applications/{APP_ID}.desktop": (LINUX / "sluiceway.desktop").read_bytes(),
        f"metainfo/{APP_ID}.metainfo.xml": facts.encode(),
        "mime/packages/sluiceway.xml": (LINUX / "mime.xml").read_bytes(),
        "lintian/overrides/sluiceway": (LINUX / "lintian-overrides").read_bytes(),
        "doc/sluiceway/copyright": notice.encode() + (ROOT / "LICENSE").read_bytes(),
        "doc/sluiceway/changelog.gz": gzip.compress(changes.encode(), mtime=0),
        f"icons/hicolor/scalable/apps/{APP_ID}.svg": (ROOT / "resources/icon.svg").read_bytes(),
        **{f"icons/hicolor/{n}x{n}/apps/{APP_ID}.png": png(n) for n in (16, 32, 48, 128, 256, 512)},
    }
    for name, data in shared.items():
        (path := tree / "usr/share" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    (tree / "usr/bin").mkdir()
    (tree / "usr/bin/sluiceway").symlink_to("../lib/sluiceway/sluiceway")
    real = [path for path in tree.rglob("*") if not path.is_symlink()]
    control = {
        "Package": "sluiceway",
        "Version": version,
        "Architecture": machine,
        "Maintainer": MAINTAINER,
        "Installed-Size": sum(path.stat().st_size for path in real) // 1024,
        "Depends": ", ".join(dependencies(folder)),
        "Section": "net",
        "Priority": "optional",
        "Description": DESCRIPTION,
    }
    (tree / "DEBIAN").mkdir()
    (tree / "DEBIAN/control").write_text("".join(f"{k}: {v}\n" for k, v in control.items()))
    for path in (tree, tree / "DEBIAN", *real):
        path.chmod(
            0o755 if path.is_dir() or path == tree / "usr/lib/sluiceway/sluiceway" else 0o644
        )
    package = into / f"sluiceway_{version}_{machine}.deb"
    subprocess.check_call(["dpkg-deb", "--root-owner-group", "-Zxz", "--build", tree, package])
    return package
