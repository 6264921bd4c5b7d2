#include "backends/cpu/kernels/estimates.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels/kernel_builder.h"
#include "backends/cpu/kernels/products/tiles.h"
#include "backends/cpu/kernels/scalar_order.h"
#include "backends/cpu/kernels/vector_axis.h"
#include "codegen/loop/conversions.h"
#include "codegen/lower/strip_loop.h"

namespace gradfuse::detail::cpu {
namespace {

/// Starting a kernel, and waiting for the stores of the one before it.
constexpr double cost_of_launch = 50;
/// Calling the routines of a contraction or a factorisation, for each matrix.
constexpr double cost_of_matrix = 120;
/// A step on scalars also loads an operand or spills a result about every third time.
constexpr double spill_factor = 1.35;
/// Moving one element of each lane between memory and a vector, by transposing.
constexpr double cost_of_transposed_element = 3;

constexpr double cost_of_uncached_element = 1.5;

double amount(const Dim& size) { return static_cast<double>(hint(size)); }

double estimate_contraction(const KernelSource& source, const Op& op) {
  const Tile tile = choose_tile(op.space, register_scalar(op.dtype), source.target, op.form);
  const double batch = amount(product(std::span(op.space).first(op.space.size() - 2)));
  const double rows = amount(op.space[op.space.size() - 2]);
  const double columns = amount(op.space.back());
  const double depth = amount(op.reads[0].view.sizes.back());
  const double tiles = std::ceil(rows / tile.rows) * std::ceil(columns / tile.columns());
  double epilogue = 4;
  for (const OpId id : source.kernel.ops) epilogue += KernelBuilder::cost(source.program.ops[id]);
  return batch * (cost_of_matrix + tiles * (depth + 2) * tile.rows * (tile.vectors + 1) +
                  rows * std::ceil(columns / tile.lanes) * epilogue);
}

double estimate_kernel(KernelSource source) {
  const Kernel& kernel = source.kernel;
  const Op& first = source.program.ops[kernel.ops[0]];
  if (kernel.form == Kernel::Form::Unrolled) {
    double total = 0;
    for (const OpId id : kernel.ops) {
      const Op& op = source.program.ops[id];
      const Dim terms = op.kind == OpKind::Contract ? op.reads[0].view.sizes.back() : op.columns();
      total += std::ceil(amount(op.rows()) / 4) * amount(terms) * (info(op.prim).cost + 1);
    }
    return total;
  }
  if (kernel.contraction)
    return estimate_contraction(source, source.program.ops[*kernel.contraction]);
  if (first.kind == OpKind::Factorize) {
    const double side = amount(first.reads[0].view.sizes.back());
    return amount(product(std::span(first.space).first(first.space.size() - 2))) * cost_of_matrix *
           (2 + side);
  }
  if (first.stands_alone()) return amount(first.rows());
  if (source.kernel.rows.empty()) source.kernel.rows = 1;
  // That cost counts an operation on 64-bit lanes as one, though it takes two registers.
  const bool is_wide = itemsize(source.program.ops[kernel.ops.back()].dtype) == 8;
  const double steps = amount(product(kernel.rows)) * amount(product(kernel.columns));
  return choose_vector_axis(source).cost * steps * (is_wide && steps > 4 ? 2 : 1);
}

}  // namespace

std::vector<double> estimate_nodes(const Program& program, const Schedule& schedule, size_t nodes,
                                   const Target& target) {
  std::vector<double> costs(nodes);
  for (const Kernel& kernel : schedule.kernels) {
    if (program.ops[kernel.ops[0]].kind >= OpKind::Attend || kernel.is_invariant(program)) continue;
    const double total =
        cost_of_launch + estimate_kernel({program, schedule.stored, kernel, target});
    const auto weight = [&](OpId id) {
      const Op& op = program.ops[id];
      return (amount(op.rows()) * amount(op.columns()) + 1) * (KernelBuilder::cost(op) + 1);
    };
    double weights = 0;
    for (const OpId id : kernel.ops) weights += weight(id);
    for (const OpId id : kernel.ops) costs[program.ops[id].node] += total * weight(id) / weights;
  }
  return costs;
}

double estimate_scalars(const ScalarProgram& scalars, const Target& target) {
  const int lanes = lanes_for(scalars, target);
  const auto moving = [&](const ScalarProgram::Port& port) {
    return port.axis == uncut || is(product(port.shape), 1) ? 1 : cost_of_transposed_element;
  };
  const std::vector<bool> live = scalars.live_steps();
  double cost = 0;
  for (size_t id = 0; id < live.size(); ++id) {
    const ScalarStep& step = scalars.steps[id];
    if (!live[id] || step.kind == ScalarStep::Kind::Constant) continue;
    cost += step.kind == ScalarStep::Kind::Load    ? moving(scalars.inputs[step.input])
            : step.kind == ScalarStep::Kind::Fetch ? lanes + 1
                                                   : cost_of(step) - 1 + spill_factor;
  }
  for (const ScalarProgram::Port& port : scalars.outputs)
    cost += amount(product(port.shape)) * moving(port);
  // Other kernels could pass their values on in strips, within the cache. This one cannot.
  double elements = 0;
  for (const auto* ports : {&scalars.inputs, &scalars.outputs}) {
    for (const ScalarProgram::Port& port : *ports)
      elements += port.axis == uncut ? 0 : amount(product(port.shape));
  }
  elements *= amount(scalars.examples);
  const double traffic = 8 * elements > static_cast<double>(target.caches.second)
                             ? elements * cost_of_uncached_element
                             : 0;
  return cost_of_launch + traffic + cost * std::ceil(amount(scalars.examples) / lanes);
}

}  // namespace gradfuse::detail::cpu
