#include "core/tree.h"

#include <algorithm>
#include <functional>

#include "core/cell.h"
#include "core/diagnostics.h"
#include "core/number.h"

namespace gradfuse::detail {

void TreeWriter::text(std::string_view text) {
  const size_t size = text.size();
  append(&size, sizeof size);
  append(text.data(), size);
  if (description_) note(fmt::format("\"{}\"", text));
}

void TreeWriter::mode(const ModuleMode& mode) {
  if (on_mode) return (*on_mode)(mode);
  const std::optional<Phase> phase = mode.get();
  const int8_t code = phase ? static_cast<int8_t>(*phase) : int8_t{-1};
  append(&code, sizeof code);
  if (description_ && phase) note(phase == Phase::Train ? "in train()" : "in eval()");
}

void TreeWriter::check_order(const char* names, std::initializer_list<const void*> fields) {
  if (std::ranges::adjacent_find(fields, std::greater_equal()) != fields.end()) {
    fail("GRADFUSE_FIELDS must list members once each and in their order, but got ({})", names);
  }
}

std::string TreeWriter::spell(const Number& number) { return spell_number(number); }

std::string TreeWriter::spell(const FieldName& name) {
  std::string_view rest = name.list;
  for (size_t i = 0; i < name.index; ++i) rest.remove_prefix(rest.find(',') + 1);
  rest = rest.substr(0, rest.find(','));
  rest.remove_prefix(rest.find_first_not_of(' '));
  // A private member's trailing underscore is no part of its name.
  return std::string(rest.substr(0, rest.find_last_not_of(" _") + 1));
}

void TreeWriter::raise_too_deep() {
  fail<ShapeError>("a tree can be at most {} levels deep, but got a deeper one", max_depth);
}

void TreeWriter::note(std::string value) {
  description_->statics.emplace_back(path(), std::move(value));
}

std::string TreeWriter::path() const {
  std::string joined;
  for (size_t i = 0; i < path_.size(); ++i) joined += (i == 0 ? "" : ".") + path_[i];
  return joined;
}

Variable TreeReader::variable() {
  const tree::Leaf& next = leaf();
  return next.variable() ? *next.variable() : make_holder(*next.tensor());
}

std::string TreeReader::text() {
  const std::span<const char> characters = take(bytes_, length());
  return {characters.begin(), characters.end()};
}

std::optional<Phase> TreeReader::mode() {
  const auto code = number<int8_t>();
  return code < 0 ? std::nullopt : std::optional(static_cast<Phase>(code));
}

void TreeReader::raise_mismatch() {
  fail<ShapeError>(
      "unflatten needs the structure and the number of leaves that flatten gave for "
      "this type, but got others");
}

TreeDescription describe_written(WriteTrees write) {
  tree::Flat flat;
  TreeDescription description;
  TreeWriter writer(flat, &description);
  write(writer);
  return description;
}

tree::Flat flatten_written(WriteTrees write) {
  tree::Flat flat;
  flat.leaves.reserve(32);  // One allocation serves most calls.
  TreeWriter writer(flat);
  write(writer);
  return flat;
}

std::string name_leaf(std::string_view role, WriteTrees write, size_t index) {
  const std::string path = describe_written(write).leaf_paths[index];
  return path.empty() ? fmt::format("the {}", role) : fmt::format("{} {}", role, path);
}

std::string key_of(const std::type_info& type, const tree::Structure& structure) {
  const auto& bytes = Access::state(structure);
  return fmt::format("{} {} {}", type.name(), bytes.size(),
                     std::string_view(bytes.data(), bytes.size()));
}

void require_defined(std::span<const tree::Leaf> leaves, FunctionRef<std::string(size_t)> name) {
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (leaves[i].tensor() && !leaves[i].tensor()->defined()) {
      fail(
          "{} must have a value, but is a default-constructed or moved-from tensor. Use "
          "std::optional for one that may be absent",
          name(i));
    }
  }
}

const TensorType& type_of_leaf(const tree::Leaf& leaf) {
  return leaf.tensor() ? type_of(*leaf.tensor()) : cell_of(*leaf.variable()).type;
}

uint64_t id_of_leaf(const tree::Leaf& leaf) {
  return leaf.tensor() ? id_of(*leaf.tensor()) : cell_of(*leaf.variable()).id;
}

void check_same_structure(const tree::Flat& a, const tree::Flat& b) {
  if (a.structure != b.structure) {
    fail<ShapeError>(
        "tree::map needs trees with the same lengths, keys and static values, but got "
        "different ones, with {} and {} leaves",
        a.leaves.size(), b.leaves.size());
  }
}

}  // namespace gradfuse::detail
