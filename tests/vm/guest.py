#!/usr/bin/python3
"""Runs a command as root under one of Debian's kernels in QEMU, and passes on its output and exit status.

    tests/vm/guest.py --kernel 6.12 build/smolder run -- /usr/bin/python3 script.py
    tests/vm/guest.py sh -c 'uname -r; timeout 20 build/smolderd'

The guest sees the host's files and starts in the current directory. What it writes is lost at power-off.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import debian

MACHINES = {
    "amd64": ("qemu-system-x86_64 -cpu max", "ttyS0"),
    "arm64": ("qemu-system-aarch64 -M virt -cpu max,pauth-impdef=on", "ttyAMA0"),
}
# KVM is left alone: nested, it can hang with no error.
COMMON_OPTIONS = (
    "-accel tcg,thread=multi -smp 2 -m 6G -nodefaults -nic none -display none -serial stdio -no-reboot"
)
PASSED_VARIABLES = ("CI", "HOME", "SMOLDER_", "PYTHON", "G_MESSAGES_DEBUG")


def write_initramfs(kernel, path):
    """The kernel unpacks one archive after another."""
    names = [str(entry.relative_to(kernel)) for entry in sorted(kernel.rglob("*")) if entry.name != "vmlinuz"]
    with path.open("wb") as archive:
        for directory, members in ((kernel, names), (Path(__file__).parent, ["init"])):
            listing = "\n".join(members).encode()
            archive.write(
                subprocess.check_output(["cpio", "--quiet", "-oHnewc"], input=listing, cwd=directory)
            )


def write_job(job, command, directory):
    variables = [f"{name}={value}" for name, value in os.environ.items() if name.startswith(PASSED_VARIABLES)]
    line = shlex.join(
        ["env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8", *variables, *map(str, command)]
    )
    (job / "checkout").write_text(str(directory))
    (job / "command").write_text(
        f"cd {shlex.quote(str(directory))}\n{line} </dev/null\necho $? >/job/status\n"
    )


def run(command, kernel="6.1", architecture="amd64", root="/", disk=None, directory=".", timeout=600):
    """Returns the exit status. With `disk`, that image is the root, and its systemd runs the command."""
    directory = Path(directory).resolve()
    boot = debian.kernel(kernel, architecture)
    machine, console = MACHINES[architecture]
    with tempfile.TemporaryDirectory(prefix="smolder-vm-") as scratch:
        job = Path(scratch)
        write_initramfs(boot, job / "initramfs")
        write_job(job, command, directory)
        qemu = [*machine.split(), *COMMON_OPTIONS.split()]
        qemu += ["-kernel", boot / "vmlinuz", "-initrd", job / "initramfs"]
        qemu += ["-append", f"console={console} quiet panic=-1 oops=panic"]
        shares = {"job": job, "checkout": f"{directory},readonly=on"}
        if disk:
            qemu += ["-drive", f"file={disk},format=raw,if=virtio"]
        else:
            shares["root"] = f"{root},readonly=on"
        for tag, path in shares.items():
            qemu += ["-virtfs", f"local,path={path},mount_tag={tag},security_model=none,multidevs=remap"]
        subprocess.run(qemu, stdin=subprocess.DEVNULL, check=True, timeout=timeout)
        assert (job / "status").exists(), "the guest stopped before the command ended"
        return int((job / "status").read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kernel", choices=debian.KERNEL_PACKAGES, default="6.1")
    parser.add_argument("--timeout", type=int, default=600, help="in seconds")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    sys.exit(run(**vars(parser.parse_args())))
