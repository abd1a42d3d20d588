"""What this CPU and torch's private oneDNN operators can do, and settings of the whole process."""

import ctypes
import functools
import mmap
import os
import platform

import torch

OPERATORS = {
    "mkldnn": (
        "_convolution_pointwise",
        "_convolution_pointwise_",
        "_is_mkldnn_bf16_supported",
        "_linear_pointwise",
        "_reorder_convolution_weight",
        "_reorder_linear_weight",
    ),
    "onednn": ("qconv_pointwise", "qconv_prepack", "qlinear_pointwise", "qlinear_prepack"),
}


@functools.cache
def has_onednn(dtype: torch.dtype = torch.float32) -> bool:
    """True on an x86 CPU that can compute in `dtype`, if torch has all of `OPERATORS`."""
    return (
        torch.backends.mkldnn.is_available()
        and torch.cpu.get_capabilities()["architecture"] == "x86_64"
        and all(
            hasattr(getattr(torch.ops, library), name)
            for library, names in OPERATORS.items()
            for name in names
        )
        and (dtype != torch.bfloat16 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )


def cpu_has(instructions: str) -> bool:
    return torch.cpu.get_capabilities().get(instructions, False)


@functools.cache
def keep_freed_memory() -> None:
    """Have glibc reuse large blocks, on huge pages. By default each big tensor faults afresh."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    trim_threshold, mmap_max = -1, -4
    libc.mallopt(mmap_max, 0)
    libc.mallopt(trim_threshold, -1)
    # Address space only: it takes memory as tensors come to use it.
    size = min(2**32, os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 4)
    if block := libc.malloc(ctypes.c_size_t(size)):
        start = ctypes.c_void_p(block - block % mmap.PAGESIZE)
        libc.madvise(start, ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(block))


def keep_few_kernels() -> None:
    """For training, before the first product. oneDNN keeps a kernel for each shape it has seen.

    Batches seldom repeat a shape, and a thousand stale kernels break the heap into pieces too small
    to reuse, so that memory would grow by gigabytes.
    """
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "64")
