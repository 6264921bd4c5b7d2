#include "ops/catalog/operation_device.h"

#include <algorithm>

#include "core/cell.h"
#include "ops/operands.h"
#include "runtime/capture/capture.h"

namespace gradfuse::detail {

void DeviceFinder::add(const Tensor& tensor) {
  check_.add(tensor);
  arguments_.push_back(Access::state(tensor).get());
}

void DeviceFinder::add(const Operand& operand) {
  if (const Tensor* tensor = tensor_in(operand)) add(*tensor);
}

void DeviceFinder::add(const StoredOperand& option) {
  if (const auto* operand = std::get_if<Operand>(&Access::state(option))) add(*operand);
}

void DeviceFinder::add(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) add(tensor);
}

void DeviceFinder::add(const RunningStatistic& statistic) {
  if (const auto* variable = std::get_if<Variable>(&statistic))
    check_.add(cell_of(*variable).type);
  else
    add(std::get<Tensor>(statistic));
}

/// Indices may be on the CPU, as lists of numbers are.
void DeviceFinder::add(const std::vector<Index>& indices) {
  for (const Index& index : indices) {
    const auto* tensor = std::get_if<Tensor>(&index);
    if (tensor && tensor->defined() && tensor->device().is_cuda()) add(*tensor);
  }
}

Device DeviceFinder::decide(bool is_users_call) const {
  if (is_users_call) check_.require_one();
  if (!named_) return check_.device().is_cuda() ? check_.device() : thread_state.device;
  if (Capture* capture = current_capture()) capture->require_device(*named_);
  return *named_;
}

void DeviceFinder::settle(std::span<const Tensor> results, Device device) const {
  for (const Tensor& result : results) {
    TensorState* state = Access::state(result).get();
    if (!state || state->type.device == device || !state->elements.storage ||
        std::ranges::count(arguments_, state) > 0)
      continue;
    state->elements = state_of(copied_to(result, device)).elements;
    state->type.device = device;
  }
}

}  // namespace gradfuse::detail
