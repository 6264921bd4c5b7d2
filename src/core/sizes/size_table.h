#pragma once

#include <gradfuse/dim.h>

#include <map>
#include <span>
#include <tuple>
#include <vector>

namespace gradfuse::detail {

struct Factor;

/// Many symbolic sizes, prepared so that all are computed in one short loop on each call.
class SizeTable {
 public:
  using Slot = uint32_t;

  explicit SizeTable(const Shape& symbols);

  /// Where `dim` will stand among the values. Its symbols must be among the table's.
  Slot slot(const Dim& dim);

  /// The values, given those of the symbols. `storage` is used unless there are no symbols.
  template <class Storage>
  const int64_t* evaluate(std::span<const int64_t> symbols, Storage& storage) const {
    if (symbols.empty()) return initial_.data();
    storage.append(initial_.begin(), initial_.end());
    compute(symbols, storage.data());
    return storage.data();
  }

  // The arithmetic through which `evaluate_in` fills the table.
  Slot constant(int64_t value);
  Slot symbol(const Factor& factor) const;
  Slot add(Slot a, Slot b);
  Slot multiply(Slot a, Slot b);
  Slot divide(Slot a, Slot b) { return step(Operation::Divide, a, b); }

 private:
  enum class Operation : uint8_t { Add, Multiply, Divide };
  struct Step {
    Operation operation;
    Slot a, b, result;
  };

  Slot step(Operation operation, Slot a, Slot b);
  void compute(std::span<const int64_t> symbols, int64_t* values) const;

  Shape symbols_;
  std::vector<int64_t> initial_;  // Symbols first; constants have their values.
  std::vector<Step> steps_;
  std::map<int64_t, Slot> constants_;
  std::map<std::tuple<Operation, Slot, Slot>, Slot> known_steps_;
};

}  // namespace gradfuse::detail
