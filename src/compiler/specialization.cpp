#include "compiler/specialization.h"

#include <unordered_map>

#include "core/tree.h"
#include "runtime/trace.h"
#include "runtime/variables.h"

namespace gradfuse::detail {

std::optional<tree::Flat> Specialization::capture(const Arguments& arguments,
                                                  CompiledCore::Body body,
                                                  const CaptureOptions& options) {
  Capture capture(options);
  tree::Flat stand_ins{{}, arguments.flat.structure};
  for (size_t leaf = 0; leaf < arguments.flat.leaves.size(); ++leaf) {
    stand_ins.leaves.push_back(capture.add_argument(leaf, signature_.shape_of(leaf)));
  }
  tree::Flat result = body(stand_ins);
  if (capture.fell_back()) return result;

  require_defined(result.leaves, [&](size_t leaf) {
    return fmt::format("leaf {} of the result of {}", leaf, options.name);
  });
  Captured captured =
      capture.finish(place_results(result.leaves, stand_ins.leaves, capture), signature_.symbols());
  if (logs(LogTopic::Graph))
    write_log(fmt::format("graph of {}:\n{}", options.name, captured.graph));
  signature_.restrict_to(captured, arguments);
  region_ =
      std::make_shared<const Region>(options.name, std::move(captured.graph), options.backend);
  feeds_ = std::move(captured.feeds);
  scope_ = captured.scope;
  structure_ = std::move(result.structure);
  return std::nullopt;
}

Tensors Specialization::place_results(Leaves results, Leaves stand_ins, Capture& capture) {
  using enum ResultLeaf::Kind;
  std::unordered_map<const TensorState*, ResultLeaf> known;
  for (size_t leaf = 0; leaf < stand_ins.size(); ++leaf) {
    if (const Tensor* tensor = stand_ins[leaf].tensor())
      known[&state_of(*tensor)] = {Argument, leaf};
  }
  Tensors outputs;
  for (const tree::Leaf& leaf : results) {
    if (leaf.variable() && !capture.owns(*leaf.variable())) {
      results_.push_back({Variable, capture.note_use(*leaf.variable())});
      continue;
    }
    const Tensor value = leaf.value();
    Tensors& list = is_stand_in(value) ? outputs : outside_results_;
    const auto [entry, added] = known.try_emplace(
        &state_of(value), ResultLeaf{is_stand_in(value) ? Output : Outside, list.size()});
    if (added) list.push_back(retained(value));
    results_.push_back(entry->second);
  }
  return followed_by(outputs, capture.results_to_check());
}

tree::Flat Specialization::run(const Arguments& arguments, Shape sizes) const {
  // The symbols of an outer capture stand for themselves.
  const Shape& symbols = region_->graph().symbols;
  sizes.append(symbols.begin() + sizes.size(), symbols.end());
  std::optional<Journal> journal;  // A disabled function assigns at once.
  if (region_->reach() == Reach::Effects) journal.emplace();
  Tensors outputs = feeds_.call(arguments.flat.leaves, region_, sizes);

  tree::Flat result{{}, structure_};
  result.leaves.reserve(results_.size());
  const Leaves given = arguments.flat.leaves;
  for (const auto& [kind, position] : results_) {
    using enum ResultLeaf::Kind;
    switch (kind) {
      case Output: result.leaves.emplace_back(outputs[position]); break;
      case Argument: result.leaves.push_back(given[position]); break;
      case Outside: result.leaves.emplace_back(outside_results_[position]); break;
      case Variable: result.leaves.emplace_back(feeds_.variables[position].in(given)); break;
    }
  }
  return result;
}

}  // namespace gradfuse::detail
