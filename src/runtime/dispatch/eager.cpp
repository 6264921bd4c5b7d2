#include "runtime/dispatch/eager.h"

#include <algorithm>
#include <vector>

#include "core/context.h"
#include "core/gpu/placement.h"
#include "ir/view.h"
#include "platform/float_state.h"
#include "runtime/dispatch/operation.h"
#include "runtime/dispatch/size_classes.h"

namespace gradfuse::detail {
namespace {

bool gives_meta(std::span<const Tensor> operands) {
  return runs_on_meta() ||
         std::ranges::any_of(operands, [](const Tensor& x) { return is_meta(x); });
}

void run_region(const Region& region, std::span<const Tensor> inputs,
                std::span<const int64_t> sizes, Tensors& outputs, Donations donations = {}) {
  const UsualFloats usual;
  Operation* operation = current_level().operation;
  std::vector<KernelTime>* kernels = operation ? operation->kernel_times() : nullptr;
  const Device device = device_for(inputs);
  const size_t first = outputs.size();
  const double seconds = region.stopwatch().time([&] {
    if (kernels)
      region.executable(device).run_timed(inputs, sizes, outputs, *kernels);
    else if (donations.empty())
      region.executable(device).run(inputs, sizes, outputs);
    else
      region.executable(device).run_over(inputs, sizes, outputs, donations);
  });
  if (operation) operation->count_seconds(seconds);
  for (size_t i = first; device.is_cuda() && i < outputs.size(); ++i)
    outputs[i] = placed(outputs[i], device);
}

/// The cached region that runs one primitive, for all sizes of the same classes. The reference is
/// valid only until this thread's next lookup.
const RegionPointer& region_for(Prim prim, std::span<const Tensor> operands,
                                const Attributes& attributes, SizeClasses& classes) {
  for (const Tensor& operand : operands) classes.add_type(type_of(operand));
  if (info(prim).has_attributes()) {
    const FlatAttributes flat = as_lists(attributes);
    classes.add_setting(static_cast<int64_t>(flat.dtype.value_or(DType())));
    classes.add_setting(std::ssize(flat.integers));
    for (const int64_t integer : flat.integers) classes.add_setting(integer);
    classes.add_sizes(flat.sizes);
  }
  // The region keeps its callee alive, so no other callee can get this address.
  const auto* call = attributes.find<attr::Call>();
  if (call) classes.add_setting(reinterpret_cast<intptr_t>(call->callee.get()));
  return classes.find_or_make([&](const SizeClasses::Symbols& symbols) {
    Graph graph;
    graph.symbols = symbols.all;
    NodeIds inputs;
    for (const Tensor& operand : operands)
      inputs.push_back(graph.add_input(symbols(type_of(operand))));
    const Attributes general =
        with_each_size(attributes, [&](const Dim& size) { return symbols(Shape(size))[0]; });
    graph.outputs = graph.add_results(graph.add(prim, inputs, general));
    return std::make_shared<const Region>(
        call ? call->callee->name() : std::string(info(prim).name), std::move(graph),
        eager_backend());
  });
}

Tensor run_kernel(Prim prim, std::span<const Tensor> operands, const Attributes& attributes) {
  SizeClasses classes(static_cast<int64_t>(prim));
  const Region& region = *region_for(prim, operands, attributes, classes);
  Tensors results;
  run_region(region, operands, classes.values(), results);
  return std::move(results[0]);
}

/// Whether a concatenation takes less time to copy here than to plan, since a plan serves only one
/// number of parts.
bool has_many_small_parts(std::span<const Tensor> parts) {
  constexpr int64_t least_parts = 8, most_mean_elements = 256;
  int64_t elements = 0;
  for (const Tensor& part : parts) elements += hint(part.numel());
  return std::ssize(parts) >= least_parts && elements <= std::ssize(parts) * most_mean_elements;
}

Tensor concatenate(std::span<const Tensor> parts, const TensorType& type, size_t axis) {
  Tensor result = allocate_tensor(type);
  const auto item = static_cast<int64_t>(itemsize(type.dtype));
  const int64_t step = hint(product(std::span(type.shape).subspan(axis + 1))) * item;
  const int64_t rows = hint(product(std::span(type.shape).first(axis)));
  std::vector<std::byte> dense;
  int64_t start = 0;
  for (const Tensor& part : parts) {
    const int64_t run = hint(part.shape()[axis]) * step;
    dense.resize(static_cast<size_t>(rows * run));
    write_elements(part, type.dtype, dense.data());
    for (int64_t row = 0; row < rows && run > 0; ++row) {
      std::copy_n(dense.data() + row * run, run,
                  state_of(result).elements.data + row * hint(type.shape[axis]) * step + start);
    }
    start += run;
  }
  return result;
}

TensorType type_of_result(Prim prim, std::span<const Tensor> operands,
                          const Attributes& attributes) {
  SmallVector<const TensorType*, 4> types;
  for (const Tensor& operand : operands) types.push_back(&type_of(operand));
  return result_type(prim, types, attributes);
}

Tensor take_view(Prim prim, const Tensor& x, const Attributes& attributes) {
  const TensorState& state = state_of(x);
  const TensorType* operand = &state.type;
  TensorType type = result_type(prim, {&operand, 1}, attributes);
  const Strides& strides = state.elements.strides;
  const std::optional<View> view =
      apply_view({state.type.shape, Shape(strides.begin(), strides.end())}, prim, attributes);
  if (!view) return take_view(prim, run_kernel(Prim::Contiguous, {&x, 1}, {}), attributes);

  Strides new_strides;
  for (const Dim& stride : view->strides) new_strides.push_back(hint(stride));
  // An empty view may start past the end of its storage.
  const int64_t offset = is(type.numel(), 0) ? 0 : hint(view->offset);
  std::byte* data = state.elements.data + offset * static_cast<int64_t>(itemsize(type.dtype));
  return make_view(std::move(type), state.elements.storage, data, std::move(new_strides));
}

}  // namespace

void execute(const Region& region, std::span<const Tensor> inputs, std::span<const int64_t> sizes,
             Tensors& outputs, Donations donations) {
  if (gives_meta(inputs)) {
    const Substitution values(region.graph().symbols, Shape(sizes.begin(), sizes.end()));
    for (const TensorType& type : output_types(region.graph()))
      outputs.push_back(make_meta({type.dtype, values(type.shape)}));
    return;
  }
  run_region(region, inputs, sizes, outputs, donations);
}

Tensors compute_several(Prim prim, std::span<const Tensor> operands, const Attributes& attributes) {
  SizeClasses classes(static_cast<int64_t>(prim));
  const Region& region = *region_for(prim, operands, attributes, classes);
  Tensors results;
  execute(region, operands, classes.values(), results);
  return results;
}

Tensor compute_eagerly(Prim prim, std::span<const Tensor> operands, const Attributes& attributes) {
  if (gives_meta(operands)) return make_meta(type_of_result(prim, operands, attributes));
  if (prim == Prim::Concat && has_many_small_parts(operands) && !device_for(operands).is_cuda())
    return concatenate(operands, type_of_result(prim, operands, attributes), attributes.axis());
  if (const auto* constant = attributes.find<attr::Constant>())
    return make_constant({constant->dtype, constant->shape}, constant->value);
  if (prim == Prim::Size) return make_constant({int64}, hint(attributes.as<attr::Size>().size));
  const PrimKind kind = info(prim).kind;
  if (kind == PrimKind::View) return take_view(prim, operands[0], attributes);
  if (kind == PrimKind::Identity && (prim != Prim::Contiguous || operands[0].is_contiguous())) {
    return make_alias(operands[0]);
  }
  return run_kernel(prim, operands, attributes);
}

}  // namespace gradfuse::detail
