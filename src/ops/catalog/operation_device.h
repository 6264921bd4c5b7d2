#pragma once

#include "core/gpu/placement.h"
#include "ops/catalog/options.h"

namespace gradfuse::detail {

/// Finds out from the arguments of an operation where it runs.
class DeviceFinder {
 public:
  template <class T>
  void write(const T& value) {
    if constexpr (OperationOptions<T>) {
      for_each_field(value, [&](std::string_view, const auto& field) { write(field); });
    } else if constexpr (requires(void (DeviceFinder::*exact)(const T&)) {
                           exact = &DeviceFinder::add;
                         }) {
      add(value);
    } else if constexpr (is_optional<T> || std::same_as<T, const Operand*>) {
      if (value) write(*value);
    }
  }

  /// The device that an option names, or else that of the tensors. It raises for a mixture, if the
  /// user has called the operation and not the library.
  Device decide(bool is_users_call) const;
  /// Moves the results there that have been made without a kernel, such as views of constants.
  void settle(std::span<const Tensor> results, Device device) const;

 private:
  void add(const Tensor& tensor);
  void add(const Operand& operand);
  void add(const StoredOperand& option);
  void add(const std::vector<Tensor>& tensors);
  void add(const RunningStatistic& statistic);
  void add(const std::vector<Index>& indices);
  void add(const Device& device) { named_ = device; }

  DeviceCheck check_;
  std::optional<Device> named_;
  SmallVector<const TensorState*, 4> arguments_;
};

}  // namespace gradfuse::detail
