"""Numba's compiler, spared the work that this package's many small functions do not need."""

import gc
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_ENVIRONMENT_PREFIX = "_ZN08NumbaEnv"


class EntryCompiler(Compiler):
    """For a function that is called from Python, or by its address."""

    def compile_extra(self, function: Any) -> Any:
        """Collecting garbage meanwhile would walk the compiler's growing graphs many times."""
        was_collecting = gc.isenabled()
        try:
            gc.disable()
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class CalleeCompiler(Compiler):
    """For a function that only compiled code calls.

    Numba would optimize it with all its callees and emit its machine code, then do so again in
    every caller. Here it is only simplified, and the outermost caller does the rest once.
    """

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _CalleeLibrary(self.state.targetctx, function.__qualname__)
        return super().compile_extra(function)


class _CalleeLibrary(JITCodeLibrary):
    def __init__(self, context: Any, name: str) -> None:
        super().__init__(context.codegen(), name)
        self._context = context

    def _optimize_final_module(self) -> None:
        if self._context.enable_nrt:  # needless reference counts are found one level at a time
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        """Load only the pointers to the functions' Python constants, which Numba fills next."""
        pointers = self.create_ir_module("environments")
        for variable in self._final_module.global_variables:
            name = variable.name
            is_loaded = self._codegen._engine.is_symbol_defined(name)
            if name.startswith(_ENVIRONMENT_PREFIX) and not is_loaded:
                self._context.declare_env_global(pointers, name)
        self._codegen._add_module(llvm.parse_assembly(str(pointers)))
        self._finalized = True
