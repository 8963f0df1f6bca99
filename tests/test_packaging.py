import plistlib
import re
import runpy
import sys

from tests.support.programs import ROOT


def test_the_windows_installer_is_not_built_on_a_python_with_a_coarse_clock(monkeypatch, capsys):
    build = runpy.run_path(str(ROOT / "packaging/build.py"))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "argv", ["build.py", "nsis"])
        patch.setattr(sys, "platform", "win32")
        patch.setattr(sys, "version_info", (3, 12, 9))
        status = build["main"]()
    assert status == 2 and "needs Python 3.13 or later" in capsys.readouterr().out
    workflow = (ROOT / ".github/workflows/release.yml").read_text()
    minor = re.search(r'python: "3\.(\d+)", targets: nsis', workflow)[1]
    assert (3, int(minor)) >= build["OLDEST_FOR_WINDOWS"]


def test_the_mac_app_owns_run_files_and_is_offered_for_job_files():
    info = plistlib.loads((ROOT / "packaging/macos/Info.plist").read_bytes())
    [declared], (runs, jobs) = info["UTExportedTypeDeclarations"], info["CFBundleDocumentTypes"]
    assert declared["UTTypeTagSpecification"]["public.filename-extension"] == ["sluice"]
    assert runs["LSItemContentTypes"] == [declared["UTTypeIdentifier"]]
    assert (runs["LSHandlerRank"], jobs["LSHandlerRank"]) == ("Owner", "Alternate")
    assert {"jsonl", "csv", "xlsx", "http", "har"} <= set(jobs["CFBundleTypeExtensions"])


def test_a_build_carries_the_whole_manual():
    listed = runpy.run_path(str(ROOT / "setup.py"))["manual_files"]()
    places = {place.relative_to("resources/manual").as_posix() for _, place in listed}
    wanted = {path for path in (ROOT / "docs").rglob("*.*") if path.suffix not in (".py", ".pyc")}
    assert places == {"README.md", "LICENSE", *(p.relative_to(ROOT).as_posix() for p in wanted)}
