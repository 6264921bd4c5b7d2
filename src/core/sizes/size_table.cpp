#include "core/sizes/size_table.h"

#include <algorithm>

#include "core/sizes/polynomial.h"
#include "core/sizes/symbolic.h"

namespace gradfuse::detail {

SizeTable::SizeTable(const Shape& symbols) : symbols_(symbols), initial_(symbols.size()) {}

SizeTable::Slot SizeTable::slot(const Dim& dim) { return evaluate_in(*this, dim); }

SizeTable::Slot SizeTable::constant(int64_t value) {
  const auto [entry, added] = constants_.try_emplace(value, static_cast<Slot>(initial_.size()));
  if (added) initial_.push_back(value);
  return entry->second;
}

SizeTable::Slot SizeTable::symbol(const Factor& factor) const {
  return static_cast<Slot>(position_of(to_dim(factor), symbols_));
}

SizeTable::Slot SizeTable::add(Slot a, Slot b) {
  return a == constant(0) ? b : step(Operation::Add, a, b);
}

SizeTable::Slot SizeTable::multiply(Slot a, Slot b) {
  return a == constant(1) ? b : step(Operation::Multiply, a, b);
}

SizeTable::Slot SizeTable::step(Operation operation, Slot a, Slot b) {
  const auto [entry, added] =
      known_steps_.try_emplace({operation, a, b}, static_cast<Slot>(initial_.size()));
  if (added) {
    steps_.push_back({operation, a, b, entry->second});
    initial_.push_back(0);
  }
  return entry->second;
}

void SizeTable::compute(std::span<const int64_t> symbols, int64_t* values) const {
  std::ranges::copy(symbols, values);
  for (const auto& [operation, a, b, result] : steps_) {
    switch (operation) {
      case Operation::Add: values[result] = checked_add(values[a], values[b]); break;
      case Operation::Multiply: values[result] = checked_multiply(values[a], values[b]); break;
      case Operation::Divide: values[result] = floor_divide_sizes(values[a], values[b]); break;
    }
  }
}

}  // namespace gradfuse::detail
