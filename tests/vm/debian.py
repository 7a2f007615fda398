"""Kernels and roots for guests, from the Debian 12 archive in apt's sources, cached outside the checkout."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("SMOLDER_VM_CACHE", "~/.cache/smolder-vm")).expanduser()
KERNEL_PACKAGES = {"6.1": "linux-image-{}", "6.12": "linux-image-6.12-{}"}
MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay", "virtio_blk", "crc32c_generic", "ext4", "fuse"]


def output(*command, **options):
    environment = {**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin", "LC_ALL": "C"}
    return subprocess.check_output(list(map(str, command)), text=True, env=environment, **options)


def cached(name, fill):
    """The cache's directory of that name. The first to ask has `fill` make it."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (CACHE / name).exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                (Path(scratch) / name).mkdir()
                fill(Path(scratch) / name)
                (Path(scratch) / name).rename(CACHE / name)
    return CACHE / name


def digest_of(names):
    return hashlib.sha256(" ".join(sorted(names)).encode()).hexdigest()[:8]


def sources():
    lines = output("apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) main", "Origin: Debian")
    found = sorted({line for line in lines.splitlines() if re.search(r" bookworm(-security)? ", line)})
    assert found, "guests are made from Debian 12: add its archive to apt's sources and run `apt-get update`"
    return found


def unpack_kernel(version, architecture, directory):
    """Unpacks the newest such kernel, and busybox, with apt's state kept apart from the host's."""
    (directory / "lists/partial").mkdir(parents=True)
    (directory / "sources.list").write_text("\n".join(sources()))
    settings = {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Sandbox::User": "root",
        "Dir::Cache": directory,
        "Dir::Etc::SourceList": directory / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": directory / "lists",
        "Dir::State::status": "/dev/null",
    }
    options = [f"-o{name}={value}" for name, value in settings.items()]
    output("apt-get", *options, "-qq", "update")
    depends = output("apt-cache", *options, "depends", KERNEL_PACKAGES[version].format(architecture))
    image = re.search(r"Depends: (linux-image-\S+)", depends)[1]
    output("apt-get", *options, "-qq", "download", image, "busybox-static", cwd=directory)
    for package in directory.glob("*.deb"):
        output("dpkg-deb", "-x", package, directory)


def kernel(version, architecture):
    """A directory with vmlinuz, bin/busybox, and modules/ named in the order of loading."""

    def fill(target):
        unpacked = target.parent / "unpacked"
        unpack_kernel(version, architecture, unpacked)
        if not (unpacked / "lib").exists():
            (unpacked / "lib").symlink_to("usr/lib")
        image = next(unpacked.glob("boot/vmlinuz-*"))
        release = image.name.removeprefix("vmlinuz-")
        image.rename(target / "vmlinuz")
        (target / "bin").mkdir()
        (unpacked / "bin/busybox").rename(target / "bin/busybox")
        (target / "bin/sh").symlink_to("busybox")
        (target / "modules").mkdir()
        output("depmod", "-b", unpacked, release)
        order = output("modprobe", "-d", unpacked, "-S", release, "-a", "--show-depends", *MODULES)
        for index, module in enumerate(dict.fromkeys(re.findall(r"insmod (\S+)", order))):
            copy = shutil.copy(module, target / f"modules/{index:02}-{Path(module).name}")
            if module.endswith(".xz"):
                output("unxz", copy)

    return cached(f"linux-{version}-{architecture}-{digest_of(MODULES)}", fill)


def root(architecture, variant, packages):
    """A Debian 12 root. The variant `extract` runs no package's scripts, so it suits any architecture."""

    def fill(target):
        options = [
            f"--variant={variant}",
            f"--architectures={architecture}",
            f"--include={','.join(packages)}",
        ]
        network = output(
            "apt-config", "dump", "Acquire::Check-Valid-Until", "Acquire::Check-Date", "Acquire::http"
        )
        options += [f"--aptopt={line}" for line in network.splitlines() if not line.endswith('"";')]
        output("mmdebstrap", "--quiet", *options, "bookworm", target, *sources())
        # A cross-compiler would follow an absolute link out of the root.
        for link in target.glob("usr/lib/*/*.so"):
            if link.is_symlink() and link.readlink().is_absolute():
                destination = os.path.relpath(f"{target}{link.readlink()}", link.parent)
                link.unlink()
                link.symlink_to(destination)

    return cached(f"root-{architecture}-{variant}-{digest_of(packages)}", fill)
