"""Crash-safe HDF5 files, and the chains and records kept in them. Knows no sampler."""

from ensemblemcmc.storage.chains import ChainInfo, ChainStore, Rows
from ensemblemcmc.storage.errors import (
    EmptyRunError,
    FileInUseError,
    FormatError,
    MissingRunError,
    StorageError,
)
from ensemblemcmc.storage.file import SafeFile
from ensemblemcmc.storage.interrupts import deferring_signals
from ensemblemcmc.storage.records import RecordFile

__all__ = [
    "ChainInfo",
    "ChainStore",
    "EmptyRunError",
    "FileInUseError",
    "FormatError",
    "MissingRunError",
    "RecordFile",
    "Rows",
    "SafeFile",
    "StorageError",
    "deferring_signals",
]
