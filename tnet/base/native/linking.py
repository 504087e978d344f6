"""Compiles a function only as far as LLVM's intermediate form.

Numba would optimise each function and make machine code of it, and do both again in every caller.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _UnoptimizedLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LinkOnlyCompiler(Compiler):  # type: ignore[misc]
    """Stops at LLVM's intermediate form."""

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.library = _UnoptimizedLibrary(state.targetctx.codegen(), function.__qualname__)
        state.flags.no_compile = True
        # Numba knows a compiled function by a built-in method, which must be unique but is never called.
        result = super().compile_extra(function)._replace(entry_point=list[None]().clear)
        state.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result


#: Of every function in a kernel.
OPTIONS = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": LinkOnlyCompiler,
}
