"""Chooses and opens a device. The package holds the `Ops` interface and its CPU and CUDA back ends."""

import ctypes
import logging
import re
import sys
from collections.abc import Iterator
from typing import cast

from tnet.backends.arguments import PRECISIONS, CpuPrecision, Precision
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError, suggest
from tnet.base.native.versions import check_compilers

log = logging.getLogger(__name__)

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_NO_GPU = (34, 100)  # CUDA_ERROR_STUB_LIBRARY, CUDA_ERROR_NO_DEVICE
_CAPABILITY = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_OLDEST_FOR_CUDA_13 = (7, 5)


def open_device(
    device: str = "auto", precision: str = "fp32", on_cpu: CpuPrecision = "fp32", on_gpu: Precision = "fp32"
) -> Ops:
    """Open `auto`, `cpu`, `cuda` or `cuda:N`, and say in one log line which device it is.

    The precision `auto` is `on_gpu` there. On the CPU it is `on_cpu` where that is faster than fp32.
    """
    if precision not in PRECISIONS:
        raise TnetError(f"unknown precision '{precision}'; {suggest(precision, PRECISIONS)}")
    given = None if precision == "auto" else cast(Precision, precision)
    choice = re.fullmatch(r"auto|cpu|cuda(?::(\d{1,4}))?", device)
    if not choice:
        raise TnetError(f"unknown device '{device}'; use auto, cpu, cuda or cuda:N")
    try:
        has_gpu = device.startswith("cuda") or (device == "auto" and count_gpus())
        ops = _open_gpu(int(choice[1] or 0), given or on_gpu) if has_gpu else None
    except TnetError as error:
        if device != "auto":
            raise TnetError(f"device {device}: {error}; or use --device cpu") from None
        ops = _open_cpu(given, on_cpu)
        log.warning("device: %s, because %s", ops.description, error)
        return ops
    ops = ops or _open_cpu(given, on_cpu)
    log.info("device: %s", ops.description)
    return ops


def device_lines() -> Iterator[str]:
    """Yield a line for each device that says whether it is usable, and if not, why.

    A GPU is tried by compiling and running a kernel.
    """
    try:
        check_compilers()
        yield "cpu: usable"
    except TnetError as error:
        yield f"cpu: not usable, because {error}"
    try:
        gpus = count_gpus()
    except TnetError:
        gpus = 0  # opening the first GPU gives the reason again
    for index in range(max(1, gpus)):
        try:
            yield f"{_open_gpu(index, 'fp32').description.removesuffix(' (fp32)')}: usable"
        except TnetError as error:
            yield f"{f'cuda:{index}' if gpus else 'cuda'}: not usable, because {error}"


def _open_cpu(precision: Precision | None, preferred: CpuPrecision = "fp32") -> Ops:
    from tnet.backends.cpu.ops import CpuOps, is_faster

    return CpuOps(precision=precision or (preferred if is_faster(preferred) else "fp32"))


def count_gpus() -> int:
    return _driver()[0]


def _driver() -> tuple[int, int]:
    """Return the number of GPUs, and the newest major version of CUDA that suits them and the driver.

    The driver itself is asked, since CuPy may be absent.
    """
    try:
        driver = ctypes.CDLL(_DRIVER)
    except OSError:
        return 0, 0
    gpus, version = ctypes.c_int(), ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    status = driver.cuInit(0)
    if status in _NO_GPU:
        return 0, 0
    if status:
        raise TnetError(f"the NVIDIA driver does not start (CUDA error {status}); reinstall it, or reboot")
    driver.cuDeviceGetCount(ctypes.byref(gpus))
    old = any(_compute_capability(driver, index) < _OLDEST_FOR_CUDA_13 for index in range(gpus.value))
    return gpus.value, min(version.value // 1000, 12 if old else 13)


def _compute_capability(driver: ctypes.CDLL, index: int) -> tuple[int, int]:
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    driver.cuDeviceGet(ctypes.byref(device), index)
    for value, attribute in zip((major, minor), _CAPABILITY, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, device)
    return major.value, minor.value


def _open_gpu(index: int, precision: Precision) -> Ops:
    """Open one GPU, or raise an error that says what is missing."""
    gpus, version = _driver()
    if not gpus:
        raise TnetError("no NVIDIA GPU with a working driver was found; check that nvidia-smi shows one")
    if index >= gpus:
        raise TnetError(f"there is no GPU {index}; the last is cuda:{gpus - 1}")
    if version < 12:
        raise TnetError(f"the NVIDIA driver supports only CUDA {version}; install one for CUDA 12 or later")
    from tnet.backends.cuda import libraries

    try:
        from tnet.backends.cuda.gpu import Gpu
        from tnet.backends.cuda.ops import CudaOps

        return CudaOps(Gpu(*libraries.load(version), ctypes.CDLL(_DRIVER), index), precision)
    except TnetError:
        raise
    except MemoryError:
        raise TnetError(f"GPU {index} has no free memory; stop what uses it or choose another") from None
    except Exception as error:  # CuPy, NVRTC and the loader share no narrower class
        reason = " ".join(str(error).split())[:300]
        raise TnetError(
            f"the GPU cannot be used ({reason}); run: {libraries.install_command(version)}"
        ) from None
