#include "core/diagnostics.h"
#include "export/program.h"

namespace gradfuse::detail {
namespace {

std::string spell(const Outline::Value& value) {
  return std::visit(
      []<class T>(const T& own) {
        if constexpr (std::same_as<T, std::string>) {
          return own;
        } else if constexpr (std::same_as<T, double>) {
          return fmt::format("{:#}", own);
        } else {
          return fmt::format("{}", own);
        }
      },
      value);
}

void add_parts(const Outline& part, const std::string& path,
               std::map<std::string, const Outline*>& parts) {
  if (part.children.empty() && !parts.emplace(path, &part).second)
    fail<ShapeError>("each value of a program's tree needs a path of its own, but two have \"{}\"",
                     path);
  for (size_t i = 0; i < part.children.size(); ++i) {
    const std::string key = part.keys.empty() ? std::to_string(i) : spell(part.keys[i]);
    add_parts(part.children[i], path.empty() ? key : fmt::format("{}.{}", path, key), parts);
  }
}

}  // namespace

std::map<std::string, const Outline*> parts_by_path(const Outline& outline) {
  std::map<std::string, const Outline*> parts;
  add_parts(outline, "", parts);
  return parts;
}

std::vector<std::string> leaf_paths(const Outline& outline) {
  std::map<int64_t, std::string> sorted;
  for (const auto& [path, part] : parts_by_path(outline)) {
    if (part->kind == Outline::Kind::Leaf) sorted[std::get<int64_t>(part->value)] = path;
  }
  std::vector<std::string> paths;
  for (auto& [position, path] : sorted) paths.push_back(std::move(path));
  return paths;
}

std::string describe(const Outline& part) {
  using enum Outline::Kind;
  switch (part.kind) {
    case Leaf: return "a tensor";
    case None: return "none";
    case Value:
      return std::holds_alternative<std::string>(part.value) ? '"' + spell(part.value) + '"'
                                                             : spell(part.value);
    case Tuple:
    case List: return fmt::format("a sequence of {}", part.children.size());
    default: break;
  }
  if (part.keys.empty()) return "an empty dict or struct";
  std::vector<std::string> keys;
  for (const Outline::Value& key : part.keys) keys.push_back(spell(key));
  return fmt::format("a {} of {{{}}}", part.kind == Dict ? "dict" : "struct", comma_list(keys));
}

void raise_other_result(const Outline& part, std::string_view wanted) {
  fail<ShapeError>(
      "the type asked for needs {}, but the program's result has {} there. Name a type that fits "
      "in call<Result>",
      wanted, describe(part));
}

const Outline& field_of(const Outline& record, const std::string& name) {
  for (size_t i = 0; i < record.keys.size(); ++i) {
    if (record.keys[i] == Outline::Value(name)) return record.children[i];
  }
  raise_other_result(record, "the field " + name);
}

}  // namespace gradfuse::detail
