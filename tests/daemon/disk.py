"""A small ext4 disk in a file, which can fill up or lose its power. Mounting it takes root."""

import subprocess
from contextlib import contextmanager

# Nothing is written behind the daemon's back, so the disk has only what the daemon synced.
OPTIONS = "loop,commit=600,noauto_da_alloc"


class CannotMountError(Exception):
    pass


class Disk:
    def __init__(self, image, path):
        self.image, self.path = image, path

    def mount(self):
        subprocess.run(["mount", "-o", OPTIONS, self.image, self.path], check=True, capture_output=True)

    def unmount(self):
        subprocess.run(["umount", self.path], check=True)

    def cut_power(self):
        """Come back with what had reached the disk, and without what was only in the kernel's cache."""
        written = self.image.read_bytes()
        self.unmount()
        self.image.unlink()
        self.image.write_bytes(written)
        self.mount()


@contextmanager
def small_disk(folder, mebibytes=32):
    disk = Disk(folder / "disk.img", folder / "disk")
    disk.path.mkdir()
    make = ["mkfs.ext4", "-q", "-m0", "-Elazy_itable_init=0,lazy_journal_init=0", disk.image, f"{mebibytes}M"]
    try:
        subprocess.run(make, check=True, capture_output=True)
        disk.mount()
    except (OSError, subprocess.CalledProcessError) as error:
        raise CannotMountError(f"this needs root, mkfs.ext4 and a loop device: {error}") from None
    try:
        yield disk
    finally:
        disk.unmount()
