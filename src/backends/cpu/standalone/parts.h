#pragma once

#include <map>
#include <variant>

#include "backends/cpu/plan/plan.h"

namespace gradfuse::detail::cpu {

/// The functions and the constants that generated calls refer to by number, each once.
class Parts {
 public:
  using Part = std::variant<loop::Function, Tensor>;

  /// Adds the functions of a plan and of its bodies.
  void add(const Plan& plan);
  size_t number_of(const loop::Function& function) const {
    return functions_.at(serialize(function));
  }
  /// Adds a constant, in contiguous form, unless it is there already. Returns its number.
  size_t add(const Tensor& constant);
  const std::vector<Part>& all() const { return parts_; }

 private:
  std::vector<Part> parts_;
  std::map<std::string, size_t> functions_;
  std::map<uint64_t, size_t> constants_;
};

}  // namespace gradfuse::detail::cpu
