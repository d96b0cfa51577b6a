"""Giving back what a model, or the building of its engine, has used."""

import ctypes
import gc
import platform

import torch


def free_memory() -> None:
    """glibc and PyTorch would each keep hundreds of megabytes for the life of the process."""
    gc.collect()
    torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
