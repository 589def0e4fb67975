"""Three decorators that compile with numba, and compile each function once.

Left alone, numba optimises a function and makes its machine code again for every function above it in the
chain of calls. A registered run always compiles afresh, so that wait matters. Here an inner function is only
translated, and the entry that calls it does the rest.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import codegen, compiler, types
from numba.core.cpu_options import FastMathOptions
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer, infer_global, signature
from numba.extending import lower_builtin

F = TypeVar("F", bound=Callable[..., object])

# A product and a sum may be fused. Sums keep their order, and infinities and NaNs their meaning.
_ARITHMETIC = {"contract"}
_ANY_ARGUMENTS = (types.VarArg(types.Any),)


@cache
def _solver_digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:12]


def entry(function: F) -> F:
    """Compile a function that Python calls, and cache the machine code. It cannot make NumPy arrays."""
    # numba names its cache after the function, and sees a change only in that function's own file.
    function.__qualname__ += f"_{_solver_digest()}"
    options = {"fastmath": _ARITHMETIC, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    return cast(F, numba.jit(cache=True, nogil=True, **options)(function))  # type: ignore[call-overload]


def inner(function: F) -> F:
    """Let compiled code call this function."""
    return _callable(function, is_inlined=False)


def inlined(function: F) -> F:
    """The same, for a function that takes or returns lanes, which then stay in registers."""
    return _callable(function, is_inlined=True)


def define(
    function: Any, result: Callable[..., Any], emit: Callable[..., Any], *forms: tuple[Any, ...]
) -> None:
    """Give a function or an operator a meaning in compiled code.

    Args:
        result: from the arguments' types to the result's, or to None where this meaning does not apply.
        emit: writes the LLVM instructions, given numba's context, builder, signature and arguments.
        forms: the classes of arguments to which it applies. The default is any.
    """

    class Template(AbstractTemplate):
        key = function

        def generic(self, args: Any, kws: Any) -> Any:
            args = [types.unliteral(argument) for argument in args]
            returned = result(*args)
            return None if returned is None else signature(returned, *args)

    infer_global(function, types.Function(infer(Template)))
    for form in forms or [_ANY_ARGUMENTS]:
        lower_builtin(function, *form)(emit)


class _Translation(codegen.JITCodeLibrary):
    """LLVM's code for an inner function, which is neither optimised nor loaded until an entry links it."""

    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            if not function.is_declaration:
                function.attributes.add(
                    "optsize"
                )  # the loops are already on lanes: unrolling only bloats them
        super().add_ir_module(ir_module)  # type: ignore[no-untyped-call]

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _callable(function: F, is_inlined: bool) -> F:
    @cache
    def translated(*args: Any) -> Any:
        flags: Any = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.fastmath, flags.error_model = FastMathOptions(_ARITHMETIC), "numpy"
        flags.nrt, flags.forceinline = False, is_inlined
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _Translation(target.codegen(), function.__name__)  # type: ignore[no-untyped-call]
        return compiler.compile_extra(typing, target, function, args, None, flags, {}, library)

    def call(context: Any, builder: Any, types_: Any, args: Any) -> Any:
        callee = translated(*types_.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, callee.signature, args)

    define(function, lambda *args: translated(*args).signature.return_type, call)
    return function
