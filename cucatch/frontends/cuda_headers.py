"""Stand-ins for the standard headers, which NVRTC lacks and ordinary CUDA source includes."""

from __future__ import annotations

PRELUDE = "cucatch_prelude.h"

_MACROS = {
    "INFINITY": "__int_as_float(0x7f800000)",
    "NAN": "__int_as_float(0x7fffffff)",
    "HUGE_VALF": "INFINITY",
    "HUGE_VAL": "((double)INFINITY)",
    "M_E": "2.7182818284590452354",
    "M_LOG2E": "1.4426950408889634074",
    "M_LOG10E": "0.43429448190325182765",
    "M_LN2": "0.69314718055994530942",
    "M_LN10": "2.30258509299404568402",
    "M_PI": "3.14159265358979323846",
    "M_PI_2": "1.57079632679489661923",
    "M_PI_4": "0.78539816339744830962",
    "M_1_PI": "0.31830988618379067154",
    "M_2_PI": "0.63661977236758134308",
    "M_2_SQRTPI": "1.12837916709551257390",
    "M_SQRT2": "1.41421356237309504880",
    "M_SQRT1_2": "0.70710678118654752440",
    "INT_MAX": "0x7fffffff",
    "INT_MIN": "(-INT_MAX - 1)",
    "UINT_MAX": "0xffffffff",
    "offsetof(type, member)": "(::size_t) ((char*) &(((type*) 0)->member) - (char*) 0)",
}
_FLOAT_LIMITS = {
    "FLT_MAX": "3.40282346638528859811704183484516925e+38F",
    "FLT_MIN": "1.17549435082228750796873653722224568e-38F",
    "FLT_EPSILON": "1.19209289550781250000000000000000000e-7F",
    "DBL_MAX": "1.79769313486231570814527423731704357e+308",
    "DBL_MIN": "2.22507385850720138309023271733240406e-308",
    "DBL_EPSILON": "2.22044604925031308084726333618164062e-16",
}
_MATH = (
    "abs acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 "
    "expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ldexp lgamma llrint llround log log10 "
    "log1p log2 lrint lround modf nearbyint nextafter pow remainder rint round scalbn sin sinh "
    "sqrt tan tanh tgamma trunc"
)
# The standard has these take an integer as a double. NVRTC finds such a call ambiguous.
_REAL_FUNCTIONS = "atan cbrt ceil cos exp exp2 fabs floor log log10 log2 round sin sqrt tan tanh"
_ON_INTEGERS = (
    "namespace std {{ template <class T, class = decltype(T() % 1)> "
    "double {0}(T x) {{ return ::{0}(double(x)); }} }}\n"
)
_INTEGERS = " ".join(
    f"{sign}int{kind}_t"
    for sign in ("", "u")
    for kind in (
        "ptr",
        "max",
        *(f"{k}{n}" for k in ("", "_fast", "_least") for n in (8, 16, 32, 64)),
    )
)
_TRAITS = (
    "is_same is_integral is_floating_point is_arithmetic is_signed is_unsigned is_pointer is_const "
    "is_void is_enum is_class is_base_of is_convertible is_trivially_copyable is_array "
    "is_reference is_lvalue_reference is_rvalue_reference is_volatile is_function is_union "
    "is_scalar is_fundamental is_empty is_standard_layout is_constructible is_assignable "
    "is_default_constructible is_copy_constructible is_move_constructible is_invocable "
    "is_trivially_destructible alignment_of rank extent conjunction disjunction negation"
)
_TRANSFORMS = (
    "conditional enable_if decay common_type remove_cv remove_const remove_reference "
    "remove_pointer make_signed make_unsigned underlying_type remove_volatile remove_extent "
    "remove_all_extents add_const add_pointer add_lvalue_reference add_rvalue_reference "
    "invoke_result"
)
# What each header takes from libcu++. Taking all of cuda::std would make `sqrt` ambiguous.
_FROM_LIBCUDACXX = {
    "array": "array get",
    "complex": "complex",
    "functional": "plus minus multiplies less greater equal_to",
    "limits": "numeric_limits",
    "tuple": "tuple make_tuple tie get apply tuple_cat forward_as_tuple",
    "type_traits": " ".join(
        [
            "integral_constant bool_constant true_type false_type void_t",
            *(f"{name} {name}_v" for name in _TRAITS.split()),
            *(f"{name} {name}_t" for name in _TRANSFORMS.split()),
        ]
    ),
    "utility": (
        "pair make_pair swap exchange declval index_sequence make_index_sequence "
        "index_sequence_for integer_sequence make_integer_sequence"
    ),
}
_ALGORITHM = """#include <utility>
namespace std {
template <class T> constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
template <class T> constexpr const T& clamp(const T& x, const T& low, const T& high) {
    return x < low ? low : high < x ? high : x;
}
}
"""
_ALLOCA = """static __device__ __forceinline__ void* alloca(size_t size) {
    void* memory;
    asm volatile("alloca.u64 %0, %1, 16; cvta.local.u64 %0, %0;" : "=l"(memory) : "l"(size));
    return memory;
}
"""


def _define(macros: dict[str, str]) -> str:
    return "".join(
        f"#ifndef {name.partition('(')[0]}\n#define {name} {value}\n#endif\n"
        for name, value in macros.items()
    )


def _export(names: str, home: str = "") -> str:
    return "namespace std { " + " ".join(f"using {home}::{n};" for n in names.split()) + " }\n"


def standard_headers() -> dict[str, str]:
    """The text of each header, by the name that it is included by."""
    c_library = {
        "assert": "",
        "float": "#include <cuda/std/cfloat>\n" + _define(_FLOAT_LIMITS),
        "inttypes": "#include <stdint.h>\n",
        "limits": "#include <cuda/std/climits>\n",
        "math": _export(f"{_MATH} isfinite isinf isnan signbit")
        + _export(" ".join(f"{name}f" for name in _MATH.split() if name != "abs"))
        + "".join(_ON_INTEGERS.format(name) for name in _REAL_FUNCTIONS.split()),
        "stdbool": "",
        "stddef": _export("size_t ptrdiff_t"),
        "stdint": "#include <cuda/std/cstdint>\n" + _export(_INTEGERS),
        "stdio": _export("printf size_t"),
        "stdlib": _export("abs labs llabs malloc free size_t"),
        "string": _export("memcpy memset size_t"),
        "time": _export("clock clock_t"),
    }
    headers = {f"{name}.h": text for name, text in c_library.items()}
    headers |= {f"c{name}": f"#include <{name}.h>\n" for name in c_library}
    for name, names in _FROM_LIBCUDACXX.items():
        headers[name] = f"#include <cuda/std/{name}>\n" + _export(names, "::cuda::std")
    headers |= {
        "algorithm": _ALGORITHM,
        "alloca.h": _ALLOCA,
        "initializer_list": "",
        "iostream": "namespace std {}\n",
        "new": "",
        # nvcc includes enough of the C library for these to need no #include.
        PRELUDE: _define(_MACROS) + "typedef unsigned int uint;\ntypedef unsigned short ushort;\n",
    }
    # The path keeps reports from taking these for the user's own headers.
    start = '#pragma once\n#line 1 "/cucatch/include/c++/{}"\n'
    return {name: start.format(name) + text for name, text in headers.items()}
