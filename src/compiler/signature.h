#pragma once

#include <gradfuse/tree.h>

#include <optional>
#include <string>
#include <typeinfo>
#include <vector>

#include "core/tensor_type.h"
#include "runtime/capture/capture.h"

namespace gradfuse::detail {

/// The arguments of one call.
struct Arguments {
  Arguments(const std::type_info& types, WriteTrees write, const WriteTrees* write_context);

  const std::type_info& types;
  WriteTrees write;
  tree::Flat flat;
  /// As in `CompiledCore::call`.
  const WriteTrees* write_context;
  tree::Structure context;
  /// The id and the position of each variable among the leaves, sorted.
  std::vector<std::pair<uint64_t, size_t>> variables;

  /// The first leaf that is this variable.
  std::optional<size_t> find(const Variable& variable) const;
};

/// The arguments that one capture is valid for.
class Signature {
 public:
  /// The sizes that differ from those of `earlier`, or are symbolic there, become symbols.
  /// `dynamic` overrides that, and a tensor's marks override both.
  Signature(const Arguments& arguments, const Signature* earlier, std::optional<bool> dynamic);

  /// With the symbols and the guards of `like`, which must fit the arguments.
  Signature(const Arguments& arguments, const Signature& like);

  const Shape& symbols() const { return symbols_; }
  const Shape& shape_of(size_t leaf) const { return leaves_[leaf].type.shape; }

  /// Adds how sizes compared in the capture, and its phase if it asked.
  void add_guards(const Captured& captured);
  /// Also adds what only a call that skips the body needs: which arguments are what it closed over.
  void restrict_to(const Captured& captured, const Arguments& arguments);

  /// Appends the value of each symbol to `sizes`. On a miss, sets `reason` if it is given.
  bool matches(const Arguments& arguments, Shape& sizes, std::string* reason = nullptr) const;
  /// The same, but only for what a script needs: the types of the leaves, and the context.
  bool fits(const Arguments& arguments, Shape& sizes, std::string* reason = nullptr) const;
  /// Whether that holds but for the sizes of tensors.
  bool has_ranks_of(const Arguments& arguments, std::string* reason = nullptr) const;
  /// Whether the trees have the same C++ types, structure and static values.
  bool has_structure_of(const Arguments& arguments) const {
    return *types_ == arguments.types && structure_ == arguments.flat.structure;
  }

  /// What `fits` asks of a call, in words.
  std::vector<std::string> describe_sizes(const Arguments& arguments) const;
  /// What `matches` asks.
  std::vector<std::string> describe_guards(const Arguments& arguments) const;

 private:
  enum class Kind : uint8_t { Tensor, Holder, Frozen, Trainable, FrozenValue, TrainableValue };

  struct Leaf {
    Kind kind;
    TensorType type;
    /// For a variable: the first leaf that is the same one.
    std::optional<size_t> first;
  };

  explicit Signature(const Arguments& arguments);

  bool variables_match(const Arguments& arguments, std::string* reason) const;
  static Leaf describe(const Arguments& arguments, size_t leaf);
  /// For each tensor among the arguments, the first that has its id, counting outside ones first.
  std::vector<size_t> identities(const Arguments& arguments) const;
  bool aliases_match(const Arguments& arguments, std::string* reason) const;
  std::string explain_structure(const Arguments& arguments) const;
  std::string explain_context(const Arguments& arguments) const;

  const std::type_info* types_;
  tree::Structure structure_, context_;
  std::vector<std::pair<std::string, std::string>> statics_, context_statics_;
  std::vector<Leaf> leaves_;
  Shape symbols_;
  std::vector<Guard> guards_;
  std::optional<Phase> phase_;
  std::vector<std::pair<Variable, std::optional<size_t>>> closed_over_;
  // Both are empty unless it matters which tensors are the same one.
  std::vector<uint64_t> outside_ids_;
  std::vector<size_t> identities_;
};

}  // namespace gradfuse::detail
