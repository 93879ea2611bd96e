"""libclang's numbers for the kinds of cursors and types that matter here."""

STRUCT, UNION, CLASS, ENUM, FIELD, ENUM_CONSTANT, VARIABLE = 2, 3, 4, 5, 6, 7, 9
TYPEDEF, NAMESPACE, LINKAGE, ALIAS, BASE, UNEXPOSED = 20, 22, 23, 36, 44, 1
TYPE_REFERENCE, NAME_REFERENCE = 43, 101
OTHER_ATTRIBUTE, ANNOTATION, PACKED, ALIGNED = 400, 406, 408, 441
MACRO_DEFINITION = 501
RECORDS = (STRUCT, UNION, CLASS)

BOOL_TYPE, RECORD_TYPE, ENUM_TYPE, TYPEDEF_TYPE, ELABORATED_TYPE, ATOMIC_TYPE = 3, 105, 106, 107, 119, 177
ARRAY_TYPE, OPEN_ARRAY_TYPE = 112, 114
POINTER_TYPES = (101, 103, 104)
PLAIN_CHARS = (4, 13)
UNSIGNED_TYPES = (4, 5, 6, 7, 8, 9, 10, 11)
SIGNED_TYPES = (13, 14, 15, 16, 17, 18, 19)
FLOAT_TYPES = (21, 22, 23, 31, 32)
INTEGER_TYPES = UNSIGNED_TYPES + SIGNED_TYPES
NUMBER_PREFIXES = (
    dict.fromkeys(UNSIGNED_TYPES, "u") | dict.fromkeys(SIGNED_TYPES, "i") | dict.fromkeys(FLOAT_TYPES, "f")
)
TARGET_NAMES = {9: "unsigned int", 10: "unsigned long", 17: "int", 18: "long", 22: "double"}
"""Types whose size depends on the target keep their C names, so that changing `layout` changes them too."""
