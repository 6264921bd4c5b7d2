#include "export/c_header.h"

#include <algorithm>
#include <set>

#include "core/diagnostics.h"

namespace gradfuse::detail {
namespace {

/// The reserved words of C and C++, and of the headers that ours includes. Every generated name has
/// an underscore, so only words with one can clash.
constexpr std::array reserved_words = {
    "and_eq",          "co_await",     "co_return",    "co_yield",      "const_cast",
    "contract_assert", "dynamic_cast", "not_eq",       "or_eq",         "reinterpret_cast",
    "static_assert",   "static_cast",  "thread_local", "typeof_unqual", "xor_eq"};
constexpr std::array reserved_endings = {"_t", "_MIN", "_MAX", "_C", "_WIDTH"};

constexpr std::string_view preamble = R"(#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef GRADFUSE_OK
/* What a call returns. Unless it is GRADFUSE_OK, the outputs have no meaning. */
#define GRADFUSE_OK 0
#define GRADFUSE_WRONG_SIZE 1 /* Sizes that the function does not take. */
#define GRADFUSE_BAD_BUFFER 3 /* A null pointer, or an output that overlaps another buffer. */
#define GRADFUSE_BAD_INDEX 4  /* An index or a label is out of range. */
#define GRADFUSE_BAD_VALUE 5  /* A zero divisor, or a matrix that has no factorisation. */
#define GRADFUSE_NOT_CONVERGED 6 /* A solver has not converged. */
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Buffers are row-major. A call runs on its caller's thread and has no state, so any number may run
 * at once, each with a workspace of its own. That may have any address and any contents. Its size is
 * given as 0 for sizes that the function does not take. */
)";

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

void require_identifier(std::string_view role, std::string_view name) {
  if (name.empty() || !std::ranges::all_of(name, is_word_character) ||
      (name[0] >= '0' && name[0] <= '9'))
    fail("{} must be a C identifier, but got \"{}\"", role, name);
}

bool is_reserved(std::string_view name) {
  return name.starts_with('_') || name.starts_with("GRADFUSE_") ||
         std::ranges::count(reserved_words, name) > 0 ||
         std::ranges::any_of(reserved_endings,
                             [&](const char* ending) { return name.ends_with(ending); });
}

/// Escapes text for a C comment, so that it cannot end the comment, join two lines or form a
/// trigraph.
std::string in_comment(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    const bool plain = is_word_character(c) || c == '.' || c == ' ' || c == '-';
    safe += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return safe;
}

/// Spells sizes with the names of a function's parameters.
class Declaration {
 public:
  explicit Declaration(const Overload& overload) : overload_(overload) {}

  std::string of(const std::string& name) {
    add_buffers("input", "const ", overload_.arguments, overload_.argument_types());
    add_buffers("output", "", overload_.cases[0].result, overload_.cases[0].result_types());
    std::vector<std::string> sizes;
    for (size_t i = 0; i < overload_.symbols().size(); ++i)
      sizes.push_back(fmt::format("int64_t size{}", i));
    for (const ProgramCase& each : overload_.cases) {
      std::vector<std::string> guards;
      for (const Guard& guard : each.guards) guards.push_back(spell(guard));
      if (!guards.empty())
        comment_ += fmt::format(" * {} {}\n", &each == overload_.cases.data() ? "where" : "or",
                                comma_list(guards));
    }
    parameters_.insert(parameters_.end(), sizes.begin(), sizes.end());
    parameters_.emplace_back("void* workspace");
    return fmt::format("\n/*\n{1} */\nint {0}({2});\nsize_t {0}_workspace_bytes({3});\n", name,
                       comment_, comma_list(parameters_),
                       sizes.empty() ? "void" : comma_list(sizes));
  }

 private:
  template <class T>
  std::string spell(const T& value) const {
    return to_string(value, [&](const Dim& symbol) {
      return fmt::format("size{}", position_of(symbol, overload_.symbols()));
    });
  }

  void add_buffers(std::string_view role, std::string_view qualifier, const Outline& outline,
                   const std::vector<TensorType>& types) {
    const std::vector<std::string> paths = leaf_paths(outline);
    for (size_t i = 0; i < types.size(); ++i) {
      std::vector<std::string> sizes;
      for (const Dim& size : types[i].shape) sizes.push_back(spell(size));
      parameters_.push_back(
          fmt::format("{}{}* {}{}", qualifier, info(types[i].dtype).c_type, role, i));
      comment_ +=
          fmt::format(" * {}{}: {}[{}]{}{}\n", role, i, types[i].dtype, comma_list(sizes),
                      is_complex(types[i].dtype) ? ", each real part before its imaginary one" : "",
                      paths[i].empty() ? "" : ", at " + in_comment(paths[i]));
    }
  }

  const Overload& overload_;
  std::vector<std::string> parameters_;
  std::string comment_;
};

}  // namespace

std::vector<NamedOverload> name_functions(const std::string& name, const ProgramState& program) {
  require_identifier("the name", name);
  std::vector<NamedOverload> functions;
  std::set<std::string> taken;
  for (const auto& [entry_point, overloads] : program.entries) {
    require_identifier("an entry point's name", entry_point);
    for (size_t i = 0; i < overloads.size(); ++i) {
      const std::string own =
          fmt::format("{}_{}{}", name, entry_point, i == 0 ? "" : fmt::format("_{}", i + 1));
      if (is_reserved(own)) fail("C or C++ reserves the name {}. Give another", own);
      if (!taken.insert(own).second || !taken.insert(own + "_workspace_bytes").second)
        fail("two functions would have the name {}. Rename an entry point", own);
      functions.emplace_back(own, &overloads[i]);
    }
  }
  return functions;
}

std::string c_header(std::span<const NamedOverload> functions, std::string_view target) {
  std::string text =
      fmt::format("/* Generated by gradfuse for {}. Link its object, and libm. */\n{}",
                  in_comment(target), preamble);
  for (const auto& [name, overload] : functions) text += Declaration(*overload).of(name);
  return text + "\n#ifdef __cplusplus\n}\n#endif\n";
}

}  // namespace gradfuse::detail
