"""Stand-ins for the standard headers and for vendors' packing macros, so that no toolchain is needed.

Types come from the compiler's own macros, so they have the sizes of the chosen target.
"""

from __future__ import annotations

import re

FOLDER = "/sensorio-stubs"


def _integers() -> str:
    lines = []
    for sign in ("", "u"):
        for stem in [f"{kind}{bits}" for kind in ("", "_least") for bits in (8, 16, 32, 64)] + ["ptr", "max"]:
            lines.append(f"typedef __{sign.upper()}INT{stem.upper()}_TYPE__ {sign}int{stem}_t;")
        for bits in (8, 16, 32, 64):
            name = f"{sign.upper()}INT{bits}"
            lines.append(f"#define {name}_MAX __{name}_MAX__\n#define {name}_C(n) (({sign}int{bits}_t)n)")
            if not sign:
                lines.append(f"#define {name}_MIN (-__{name}_MAX__ - 1)")
    return "\n".join(lines)


_STDDEF = """
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
#ifndef __cplusplus
typedef __WCHAR_TYPE__ wchar_t;
#endif
#define NULL 0
#define offsetof(type, member) __builtin_offsetof(type, member)
"""
_ONLY_C = "#ifndef __cplusplus\n{}\n#endif"
_STD_INTEGERS = [f"{sign}int{stem}_t" for sign in ("", "u") for stem in ("8", "16", "32", "64", "ptr", "max")]
_LIMITS = """
#define CHAR_BIT 8
#define UCHAR_MAX 255
#define SHRT_MAX __SHRT_MAX__
#define INT_MAX __INT_MAX__
#define INT_MIN (-__INT_MAX__ - 1)
#define UINT_MAX (__INT_MAX__ * 2U + 1U)
#define LONG_MAX __LONG_MAX__
"""
_ARRAY = """
#include <cstddef>
#include <cstdint>
namespace std { template <class T, size_t N> struct array { T elements[N]; }; }
"""
_GUARDED = {
    "stdint.h": _integers(),
    "stddef.h": _STDDEF,
    "stdbool.h": _ONLY_C.format("#define bool _Bool\n#define true 1\n#define false 0"),
    "stdalign.h": _ONLY_C.format("#define alignas _Alignas\n#define alignof _Alignof"),
    "assert.h": _ONLY_C.format("#define static_assert _Static_assert") + "\n#define assert(x)",
    "uchar.h": _ONLY_C.format("typedef __CHAR16_TYPE__ char16_t;\ntypedef __CHAR32_TYPE__ char32_t;"),
    "limits.h": _LIMITS,
    "inttypes.h": "#include <stdint.h>",
    "sys/cdefs.h": "#define __BEGIN_DECLS\n#define __END_DECLS",
    "linux/types.h": "\n".join(
        f"typedef __{unsigned}INT{bits}_TYPE__ __{sign}{bits};"
        for sign, unsigned in (("u", "U"), ("s", ""))
        for bits in (8, 16, 32, 64)
    ),
    "cstdint": "#include <stdint.h>\nnamespace std {" + "".join(f"using ::{name};" for name in _STD_INTEGERS) + "}",
    "cstddef": "#include <stddef.h>\nnamespace std { using ::size_t; using ::ptrdiff_t; enum class byte : unsigned char {}; }",
    "climits": "#include <limits.h>",
    "array": _ARRAY,
    **dict.fromkeys(("stdio.h", "stdlib.h", "string.h", "math.h", "float.h"), "#include <stddef.h>"),
    **dict.fromkeys(("stdarg.h", "time.h", "errno.h", "ctype.h", "sys/types.h"), "#include <stddef.h>"),
    **dict.fromkeys(("cstdio", "cstdlib", "cstring", "cmath", "cassert"), "#include <cstddef>"),
    **dict.fromkeys(("type_traits", "utility"), "#include <cstddef>"),
}
HEADERS = {
    name: f"#ifndef STUB_{number}\n#define STUB_{number}\n{text}\n#endif\n"
    for number, (name, text) in enumerate(_GUARDED.items())
}
HEADERS |= {f"pshpack{size}.h": f"#pragma pack(push, {size})\n" for size in (1, 2, 4, 8)}
HEADERS["poppack.h"] = "#pragma pack(pop)\n"

HOMES = {
    **dict.fromkeys(_STD_INTEGERS, "stdint.h"),
    **dict.fromkeys(("size_t", "ptrdiff_t", "wchar_t"), "stddef.h"),
    "bool": "stdbool.h",
}
"""The header for each standard name, for sources that count on an earlier include to bring it."""

_PACKED = "__attribute__((packed))"
MACROS = {
    **dict.fromkeys(("__packed", "__PACKED", "__attribute_packed__", "PACK_STRUCT_STRUCT", "ATTR_PACKED"), _PACKED),
    "__PACKED_STRUCT": f"struct {_PACKED}",
    "__PACKED_UNION": f"union {_PACKED}",
    **dict.fromkeys(("__aligned(n)", "__ALIGNED(n)", "__align(n)"), "__attribute__((aligned(n)))"),
    **dict.fromkeys(("__IO", "__IOM", "__O", "__OM"), "volatile"),
    **dict.fromkeys(("__I", "__IM"), "volatile const"),
    **dict.fromkeys(("PACK_STRUCT_BEGIN", "PACK_STRUCT_END"), ""),
    "PACK_STRUCT_FIELD(field)": "field",
    "__counted_by(field)": '__attribute__((annotate("counted_by " #field)))',
    "counted_by(field)": 'annotate("counted_by " #field)',
}
"""Macros with one meaning in all the toolchains and libraries that have them. A header's own definition wins."""


def packed_after_keyword(source: str) -> str:
    """Keil and IAR write `__packed struct`, where GCC and clang would ignore the attribute. No position moves."""
    if re.search(r"#\s*define\s+__packed\b", source):
        return source
    return re.sub(r"\b__packed([ \t]+)(struct|union)\b", r"\2\1__packed", source)
