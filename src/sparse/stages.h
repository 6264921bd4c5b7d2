#pragma once

#include <gradfuse/detail/function_ref.h>

#include <map>
#include <optional>

#include "ir/view.h"
#include "sparse/coloring.h"

namespace gradfuse::detail {

/// The unknowns of a function that does the same to many *stages*, such as the steps of a
/// trajectory or the cells of a grid, and reads them through views.
///
/// A *slot* is one position within a stage, such as "the left neighbour", taken over all stages. If
/// the slots are coloured in place of the unknowns, every stage has the same seeds. Those are then
/// constants, whose zeros and ones fold into the code.
class Stages {
 public:
  /// `sweep` takes a tangent of the unknowns as its last input, and must outlive the result.
  /// Returns nothing if its views of that have too many slots.
  static std::optional<Stages> of(const Graph& sweep);

  /// The sweep with a tangent that has a run of elements for each slot.
  Graph by_slots() const;
  /// From the pattern of `by_slots`, the one of the unknowns. It also colours the slots, and gives
  /// each entry's colour. It gives none if that would take too many sweeps, or if a row depends on
  /// several stages of one slot, or on one unknown through two slots.
  std::pair<Rows, std::vector<int32_t>> color(const Rows& of_slots);

  int32_t color_count() const { return colors_.count; }
  /// The sweep with one colour, a 0-d `int32`, in place of its tangent.
  Graph with_constant_seeds() const;

 private:
  /// A view of the tangent that something other than a view uses.
  struct Use {
    /// How many of its leading axes count the stages.
    size_t stage_axes;
    /// For each element of a stage.
    std::vector<size_t> slots;
  };
  using MakeSeed = FunctionRef<NodeId(Graph&, NodeId input, const Use&, const TensorType&)>;

  explicit Stages(const Graph& sweep) : sweep_(&sweep) {}
  bool add_use(NodeId id, const View& view);
  /// `meetings` has the sets of slots that share a row. Returns whether the colours are few enough.
  bool color_slots(const std::set<std::vector<int64_t>>& meetings, const Rows& pattern);
  Graph with_seeds(const TensorType& input, MakeSeed make) const;

  const Graph* sweep_;
  std::vector<bool> is_view_;
  std::map<NodeId, Use> uses_;
  /// Where each slot is among the unknowns, and where its run starts in the tangent of `by_slots`.
  std::vector<View> slots_;
  std::vector<int64_t> starts_ = {0};
  Colors colors_;
};

}  // namespace gradfuse::detail
