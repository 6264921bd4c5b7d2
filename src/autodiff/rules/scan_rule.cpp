#include <algorithm>
#include <cmath>

#include "autodiff/rules/control_rules.h"
#include "autodiff/rules/saved_values.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

/// What one iteration adds to the gradient of a loop's constant, split into the terms of a sum.
struct Terms {
  std::vector<NodeId> summed;
  /// A term that is a matrix product. Its factors are stacked, so that one large product after the
  /// loop replaces a small one in each iteration.
  struct Product {
    NodeId node;
    bool transposed;
  };
  std::vector<Product> products;
};

/// Splits a gradient into terms. A product is put off only if its inner size is its smallest, so
/// that neither stacked factor is larger than the product. Splitting stops at 64 terms, since sums
/// that share operands could otherwise expand exponentially.
Terms terms_of(const Graph& step, NodeId gradient) {
  Terms terms;
  for (std::vector<NodeId> open = {gradient}; !open.empty();) {
    const NodeId id = open.back();
    open.pop_back();
    const Node& node = step[id];
    const bool swaps = node.prim == Prim::Permute && node.as<attr::Permute>().axes == Axes{1, 0};
    const NodeId inner = swaps ? node.operands[0] : id;
    if (node.prim == Prim::Add && terms.summed.size() + terms.products.size() < 64) {
      open.insert(open.end(), node.operands.begin(), node.operands.end());
    } else if (step[inner].prim == Prim::Contract && node.type().rank() == 2 &&
               hint(step[step[inner].operands[0]].type().shape[1]) <=
                   std::min(hint(node.type().shape[0]), hint(node.type().shape[1]))) {
      terms.products.push_back({inner, swaps});
    } else {
      terms.summed.push_back(id);
    }
  }
  return terms;
}

/// The backward pass of a scan that has stacked the values it needs. It is a scan in the other
/// direction, whose carries are the running sums of the constants' gradients and the gradients of
/// the original carries. It slices the original inputs, the stacked outputs and their gradients.
class BackwardScan {
 public:
  BackwardScan(const Control& scan, const Mask& active, List seeds)
      : scan_(scan),
        body_(scan.bodies[0]),
        active_(over_all_steps(scan, active, active_nodes)),
        seeds_(seeds),
        first_slice_(scan.constants + scan.carries) {
    const Mask reached = reached_inputs(scan, defined_among(seeds));
    for (size_t i = 0; i < active_.size(); ++i) active_[i] = active_[i] && reached[i];
  }

  Tensors run(List operands, List results) {
    Tensors carries;
    for (size_t i = 0; i < scan_.carries; ++i) {
      if (active_[scan_.constants + i]) carries.push_back(or_zeros(seeds_[i], type_of(results[i])));
    }
    Tensors slices = followed_by(operands.subspan(first_slice_), results.subspan(scan_.carries));
    for (const Tensor& seed : seeds_.subspan(scan_.carries)) {
      if (seed.defined()) slices.push_back(seed);
    }
    const List constants = operands.first(scan_.constants);
    const Graph step = capture_graph(types_in_step(followed_by(constants, carries), slices),
                                     [&](List in) { return one_step(in); });

    // `step` gives gradients in the order of the inputs, so those of the constants come first.
    Tensors sums;
    for (size_t i = 0; i < scan_.constants; ++i) {
      if (!active_[i]) continue;
      terms_.push_back(terms_of(step, step.outputs[terms_.size()]));
      if (terms_.back().summed.empty()) continue;
      const DType wide = promote_types(operands[i].dtype(), float64);
      sums.push_back(constant({wide, operands[i].shape()}, false));
    }
    const Tensors whole = followed_by(followed_by(constants, sums), carries);
    Control backward{Control::Kind::Scan,          {},           scan_.constants,
                     sums.size() + carries.size(), scan_.length, !scan_.reverse};
    backward.bodies.push_back(capture_graph(
        types_in_step(whole, slices), [&](List in) { return with_sums(step, in, sums.size()); }));
    return gradients(call_control(std::move(backward), followed_by(whole, slices)), sums.size());
  }

 private:
  static std::vector<TensorType> types_in_step(List whole, List sliced) {
    std::vector<TensorType> types = types_of(followed_by(whole, sliced));
    for (size_t i = whole.size(); i < types.size(); ++i) types[i].shape.erase_at(0);
    return types;
  }

  Tensors one_step(List in) const {
    auto next = in.begin();
    std::vector<Tensor> values(body_.size());
    Tensors seeds;
    for (size_t i = 0; i < scan_.constants; ++i) values[body_.inputs()[i]] = *next++;
    for (size_t i = scan_.constants; i < first_slice_; ++i) {
      seeds.push_back(active_[i] ? *next++ : Tensor());
      // This placeholder is never used: any carry that the rules need was stacked, and is given its
      // real value below.
      values[body_.inputs()[i]] = constant(body_[body_.inputs()[i]].type(), NAN);
    }
    for (size_t i = first_slice_; i < body_.inputs().size(); ++i)
      values[body_.inputs()[i]] = *next++;
    for (size_t i = scan_.carries; i < body_.outputs.size(); ++i)
      values[body_.outputs[i]] = *next++;
    for (const Tensor& seed : seeds_.subspan(scan_.carries))
      seeds.push_back(seed.defined() ? *next++ : Tensor());

    const Tensors found = pull_back_graph(body_, replay(body_, std::move(values)), active_, seeds);
    Tensors gradients;
    for (size_t i = 0; i < found.size(); ++i) {
      if (active_[i]) gradients.push_back(or_zeros(found[i], body_[body_.inputs()[i]].type()));
    }
    return gradients;
  }

  Tensors with_sums(const Graph& step, List in, size_t sums) const {
    const std::vector<Tensor> values = node_values(
        step, followed_by(in.first(scan_.constants), in.subspan(scan_.constants + sums)));
    Tensors results;
    Tensors factors;
    for (const Terms& terms : terms_) {
      if (!terms.summed.empty()) results.push_back(in[scan_.constants + results.size()]);
      for (const NodeId id : terms.summed)
        accumulate(results.back(), cast(values[id], results.back().dtype()));
      for (const Terms::Product& product : terms.products) {
        factors.push_back(transposed(values[step[product.node].operands[0]]));
        factors.push_back(values[step[product.node].operands[1]]);
      }
    }
    for (size_t i = terms_.size(); i < step.outputs.size(); ++i)
      results.push_back(values[step.outputs[i]]);
    return followed_by(results, factors);
  }

  Tensors gradients(List results, size_t sums) const {
    Tensors found;
    found.resize(active_.size());
    auto sum = results.begin();
    auto next = sum + static_cast<ptrdiff_t>(sums);
    for (size_t i = scan_.constants; i < active_.size(); ++i) {
      if (active_[i]) found[i] = *next++;
    }
    const auto rows = [](const Tensor& stack) {
      return with_shape(stack, {stack.size(0) * stack.size(1), stack.size(2)});
    };
    auto terms = terms_.begin();
    for (size_t i = 0; i < scan_.constants; ++i) {
      if (!active_[i]) continue;
      if (!terms->summed.empty()) found[i] = cast(*sum++, body_[body_.inputs()[i]].type().dtype);
      for (const Terms::Product& term : terms++->products) {
        const Tensor product = apply(Prim::Contract, {transposed(rows(next[0])), rows(next[1])});
        accumulate(found[i], term.transposed ? transposed(product) : product);
        next += 2;
      }
    }
    return found;
  }

  const Control& scan_;
  const Graph& body_;
  Mask active_;
  List seeds_;
  size_t first_slice_;
  std::vector<Terms> terms_;
};

}  // namespace

Tensors pull_back_scan(const Control& scan, List operands, List results, const Mask& active,
                       List seeds) {
  const std::optional<Control> stacking = with_stacked_values(scan, active);
  if (!stacking) return BackwardScan(scan, active, seeds).run(operands, results);
  const Tensors again = call_control(*stacking, operands);
  Tensors all_seeds(seeds.begin(), seeds.end());
  all_seeds.resize(again.size());
  return BackwardScan(*stacking, active, all_seeds).run(operands, again);
}

}  // namespace gradfuse::detail
