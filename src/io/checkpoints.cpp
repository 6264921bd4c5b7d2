#include <fmt/core.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/factories.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>
#include <gradfuse/stop.h>
#include <gradfuse/tape.h>
#include <gradfuse/training/checkpoints.h>

#include <algorithm>
#include <optional>
#include <set>
#include <unordered_map>

#include "io/safetensors.h"

namespace gradfuse::detail {
namespace {

/// A tensor, a variable or a generator, with every path that leads to it.
struct Part {
  std::variant<Tensor, Variable, Generator> held;
  std::vector<std::string> paths = {};

  Tensor value() const {
    if (const auto* generator = std::get_if<Generator>(&held)) return generator->get_state();
    return held.index() == 0 ? std::get<Tensor>(held) : std::get<Variable>(held).value();
  }
};

std::vector<Part> parts_of(std::string_view caller, const NamedTree& tree) {
  std::vector<Part> parts;
  std::unordered_map<uint64_t, size_t> positions;
  std::set<std::string> paths;
  const auto add = [&](const std::string& path, Part part, std::optional<uint64_t> id) {
    if (!paths.insert(path).second)
      throw Error(fmt::format("{}: two values of the tree have the path \"{}\"", caller, path));
    const size_t position =
        id ? positions.try_emplace(*id, parts.size()).first->second : parts.size();
    if (position == parts.size()) parts.push_back(std::move(part));
    parts[position].paths.push_back(path);
  };
  for (size_t i = 0; i < tree.flat.leaves.size(); ++i) {
    const tree::Leaf& leaf = tree.flat.leaves[i];
    const std::string& path = tree.description.leaf_paths[i];
    if (const Variable* variable = leaf.variable()) {
      add(path, {*variable}, variable->id());
    } else if (leaf.value().defined()) {
      add(path, {leaf.value()}, std::nullopt);
    } else {
      throw Error(fmt::format("{}: the tensor at \"{}\" has no value", caller, path));
    }
  }
  for (const auto& [path, id] : tree.description.generators) add(path, {generator_with(id)}, id);
  return parts;
}

bool are_equal(const Tensor& a, const Tensor& b) {
  return static_cast<bool>(all(logical_or(a == b, logical_and(isnan(a), isnan(b)))));
}

/// Whether the path has a part of this name.
bool passes(const std::string& path, std::string_view name) {
  return ('.' + path + '.').find(fmt::format(".{}.", name)) != std::string::npos;
}

/// No result depends on a batch norm's count, and files have it in any dtype, or not at all.
bool is_batch_count(const Part& part) { return passes(part.paths[0], "num_batches_tracked"); }

/// An optimiser that lacks this takes it from the parameter, and a wide parameter needs none.
bool is_exact_copy(const std::string& path) { return passes(path, "float32_copy"); }

/// Whether zeros serve if a file lacks it.
bool is_optional(const Part& part) { return is_batch_count(part) || is_exact_copy(part.paths[0]); }

/// The tensor for a part, under any of its paths.
std::optional<Tensor> find_value(const Part& part, const io::NamedTensors& tensors) {
  const Tensor old = part.value();
  std::optional<Tensor> first;
  for (const std::string& path : part.paths) {
    const auto found = tensors.find(path);
    if (found == tensors.end()) continue;
    const Tensor& value = found->second;
    if (!value.defined())
      throw Error(fmt::format("load_into: the tensor for \"{}\" has no value", path));
    const auto problem = [&] {
      return fmt::format("load_into: \"{}\" must be {}, but got {}", path, type_name(old),
                         type_name(value));
    };
    if (value.shape() != old.shape()) throw ShapeError(problem());
    if (value.dtype() != old.dtype() && !is_batch_count(part) &&
        !(is_floating_point(value.dtype()) && is_floating_point(old.dtype())) &&
        !(is_complex(value.dtype()) && is_complex(old.dtype())))
      throw DTypeError(problem());
    if (!first) {
      first = value;
    } else if (!are_equal(value, *first)) {
      throw FormatError(
          fmt::format(R"(load_into: "{}" and "{}" are one variable, but got different values)",
                      part.paths[0], path));
    }
  }
  return first;
}

std::string list_names(std::string_view kind, const std::vector<std::string>& names) {
  constexpr size_t most = 8;
  if (names.empty()) return "";
  std::string text = fmt::format(" {}:", kind);
  for (size_t i = 0; i < std::min(names.size(), most); ++i)
    text += fmt::format("{} \"{}\"", i == 0 ? "" : ",", names[i]);
  return text + (names.size() > most ? fmt::format(" and {} more.", names.size() - most) : ".");
}

/// It takes no memory, and a variable accepts it exactly if it accepts all of `value` in `dtype`.
Tensor placeholder_for(const Tensor& value, DType dtype) {
  if (value.numel() == 0) return value.to(dtype);
  Tensor first = value;
  while (first.dim() > 0) first = select(first, 0, 0);
  return expand(in_own_memory(in_own_memory(first).to(dtype)), value.shape());
}

/// It goes piece by piece, so that few pages of a mapped file are in memory at a time.
Tensor converted(const Tensor& value, DType dtype) {
  constexpr int64_t most = int64_t{1} << 20;
  const int64_t count = value.numel().specialize();
  if (value.dtype() == dtype || !is_mapped(value) || !value.is_contiguous()) return value.to(dtype);
  return filled(dtype, value.shape(), [&](std::byte* out) {
    for (int64_t done = 0; done < count; done += most) {
      const Tensor piece = narrow(flatten(value), 0, done, std::min(most, count - done));
      copy_elements(in_own_memory(piece).to(dtype), dtype,
                    out + static_cast<size_t>(done) * itemsize(dtype), {});
    }
  });
}

/// The old values go before the new ones are made, so that the two need no memory side by side.
/// Other threads wait meanwhile.
void replace_values(const std::vector<std::pair<Variable, Tensor>>& updates) {
  std::vector<Variable> variables;
  std::vector<std::pair<Variable, Tensor>> placeholders;
  for (const auto& [variable, value] : updates) {
    variables.push_back(variable);
    placeholders.emplace_back(variable, placeholder_for(value, variable.dtype()));
  }
  const VariableLock lock(variables);
  lock.hide();
  const Unstoppable unstoppable;
  assign_at_once(placeholders);  // If any variable refuses its value, this changes none.
  for (const auto& [variable, value] : updates) variable.assign(converted(value, variable.dtype()));
}

}  // namespace

void save_tree(const std::filesystem::path& path, const NamedTree& tree,
               const io::SaveOptions& options) {
  const Unlisted unlisted;
  const std::vector<Part> parts = parts_of("save", tree);
  if (parts.empty() && !tree.description.function_paths.empty()) {
    throw Error(
        "save: the tree has a function but no weights, so the file would be empty. What a function "
        "closes over is no part of a tree: save the modules that it uses");
  }
  // Another thread may be training, and the file must have the values of one step.
  std::vector<tree::Leaf> leaves;
  for (const Part& part : parts) {
    const auto* variable = std::get_if<Variable>(&part.held);
    leaves.push_back(variable ? tree::Leaf(*variable) : part.value());
  }
  const std::vector<Tensor> values = values_at_once(leaves);
  io::NamedTensors tensors;
  for (size_t i = 0; i < parts.size(); ++i) tensors[parts[i].paths[0]] = values[i];
  io::files::save_safetensors(path, tensors, options.metadata);
}

io::LoadReport load_tree(const NamedTree& tree, const io::NamedTensors& tensors,
                         const io::LoadOptions& options) {
  const Unlisted unlisted;
  io::LoadReport report;
  std::vector<std::pair<Part, Tensor>> updates;
  std::set<std::string> expected;
  for (Part& part : parts_of("load_into", tree)) {
    if (const Tensor* fixed = std::get_if<Tensor>(&part.held)) {
      const std::string& path = part.paths[0];
      const auto found = tensors.find(path);
      if (found != tensors.end() && found->second.defined() &&
          found->second.shape() == fixed->shape() && are_equal(found->second, *fixed)) {
        expected.insert(path);
      } else if (options.strict) {
        throw Error(
            fmt::format("load_into: \"{}\" is a tensor, and not the one that was saved. Only a "
                        "variable can be loaded into",
                        path));
      }
      continue;
    }
    expected.insert(part.paths.begin(), part.paths.end());
    if (const std::optional<Tensor> value = find_value(part, tensors)) {
      updates.emplace_back(std::move(part), *value);
    } else if (options.strict && is_optional(part)) {
      updates.emplace_back(part, zeros(part.value().shape(), {part.value().dtype()}));
    } else {
      report.missing.push_back(part.paths[0]);
    }
  }
  for (const auto& [name, value] : tensors) {
    if (!expected.contains(name) && !is_exact_copy(name)) report.unexpected.push_back(name);
  }
  if (options.strict && !(report.missing.empty() && report.unexpected.empty())) {
    throw FormatError("load_into: the names must be those of the tree." +
                      list_names("Missing", report.missing) +
                      list_names("Unexpected", report.unexpected));
  }

  std::vector<std::pair<Variable, Tensor>> assignments;
  for (const auto& [part, value] : updates) {
    if (const auto* variable = std::get_if<Variable>(&part.held))
      assignments.emplace_back(*variable, value);
    else
      Generator().set_state(value);  // A bad state must raise before anything has changed.
  }
  replace_values(assignments);
  const Unstoppable unstoppable;
  for (const auto& [part, value] : updates) {
    if (const auto* generator = std::get_if<Generator>(&part.held)) generator->set_state(value);
  }
  return report;
}

}  // namespace gradfuse::detail
