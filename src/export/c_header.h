#pragma once

#include "export/program.h"

namespace gradfuse::detail {

/// An overload, under its name in C.
using NamedOverload = std::pair<std::string, const Overload*>;

/// `NAME_ENTRY` for each entry point, and `NAME_ENTRY_2` and so on for its further signatures. It
/// raises unless these are distinct identifiers that C and C++ leave to a program.
std::vector<NamedOverload> name_functions(const std::string& name, const ProgramState& program);

/// The text of a header that declares the functions. It compiles as C and as C++.
std::string c_header(std::span<const NamedOverload> functions, std::string_view target);

}  // namespace gradfuse::detail
