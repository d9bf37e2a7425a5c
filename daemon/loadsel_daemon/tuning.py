"""Settings of the process as a whole, for a daemon that must be light and answer promptly."""

import ctypes
import gc
import platform
import sys

import pyarrow as pa

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def tune_process() -> None:
    sys.setswitchinterval(0.0005)  # the event loop waits this long for a busy thread, many times a request
    gc.freeze()  # a full collection stops every thread, and is short if it skips the modules
    sys.meta_path.insert(0, _WithoutPandas())
    if platform.libc_ver()[0] == "glibc":
        # By default each passing array gets fresh pages from the kernel, which costs more than the work on
        # it. So all threads and Arrow share one heap, and the service trims it after a cycle.
        mallopt = ctypes.CDLL(None).mallopt
        for option, value in (
            (_M_TRIM_THRESHOLD, 256 << 20),
            (_M_MMAP_THRESHOLD, 8 << 20),  # a plane of history goes back at once when it is outgrown
            (_M_ARENA_MAX, 1),
        ):
            mallopt(option, value)
        pa.set_memory_pool(pa.system_memory_pool())


class _WithoutPandas:
    """If pandas is installed, pyarrow loads it in order to recognise its types."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the daemon does without pandas", name=name)
