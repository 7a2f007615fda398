"""Smolder on Debian's kernels, on arm64, and as a package under systemd. The checks are in inside/."""

import os
import shutil
import subprocess
from pathlib import Path

import debian
import guest
import pytest
from conftest import require
from harness import BUILD, ROOT

HERE = Path(__file__).parent


def run_inside(script, *arguments, **machine):
    assert (
        guest.run(["/usr/bin/python3", HERE / "inside" / script, *arguments], directory=ROOT, **machine) == 0
    )


@pytest.mark.parametrize("kernel", debian.KERNEL_PACKAGES)
@pytest.mark.parametrize("check", ["stacks", "hotplug"])
def test_amd64(check, kernel):
    run_inside("sampling.py", check, kernel=kernel)


def test_arm64(monkeypatch):
    require(os.geteuid() == 0, "making a guest's root needs root: run `sudo make test-vm`")
    listed = debian.output(ROOT / "packaging/install-packages", "--list", "build").split()
    libraries = [choices.split("|")[0] for choices in listed if choices.endswith("-dev")]
    root = debian.root("arm64", "extract", ["python3", "dash", "coreutils", *libraries])
    build = BUILD / "arm64"
    cross = [
        f"BUILD={build}",
        f"CC=aarch64-linux-gnu-gcc --sysroot={root} -Wl,-rpath-link={root}/lib/aarch64-linux-gnu",
        f"PKG_CONFIG=env PKG_CONFIG_SYSROOT_DIR={root} "
        f"PKG_CONFIG_LIBDIR={root}/usr/lib/aarch64-linux-gnu/pkgconfig:{root}/usr/share/pkgconfig pkg-config",
    ]
    subprocess.run(["make", "-s", "all", *cross], cwd=ROOT, check=True)
    monkeypatch.setenv("SMOLDER_BUILD", str(build))
    run_inside("sampling.py", "stacks", architecture="arm64", root=root)


@pytest.fixture(scope="module")
def package():
    packages = sorted(BUILD.glob("smolder_*.deb"), key=os.path.getmtime)
    require(packages, "there is no package: run `make deb`")
    return packages[-1]


def test_package_has_no_lintian_errors(package):
    subprocess.run(["lintian", "--allow-root", "--fail-on", "error", package], check=True)


def test_package_under_systemd(package, tmp_path):
    require(os.geteuid() == 0, "making a guest's root needs root: run `sudo make test-vm`")
    depends = [entry.split()[0] for entry in debian.output("dpkg-deb", "-f", package, "Depends").split(",")]
    root = debian.root(
        "amd64", "apt", sorted({"systemd", "systemd-sysv", "udev", "dbus", "python3", *depends})
    )
    shutil.copy(HERE / "job.service", root / "etc/systemd/system")
    debian.output("systemctl", "--root", root, "--quiet", "enable", "job.service")
    debian.output(
        "systemctl",
        "--root",
        root,
        "--quiet",
        "mask",
        "serial-getty@ttyS0.service",
        "proc-sys-fs-binfmt_misc.automount",
    )
    disk = tmp_path / "disk"
    debian.output("mke2fs", "-q", "-t", "ext4", "-d", root, disk, "2G")
    for boot in ("first_boot", "second_boot"):
        run_inside("service.py", boot, package, disk=disk)
    disk.unlink()
