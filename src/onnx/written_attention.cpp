// Exporters write attention as a product, a softmax and another product. Run as they stand, those
// keep a score for each pair of a query and a key, so they are joined into one step.
#include <gradfuse/compile.h>

#include <cmath>
#include <ranges>
#include <unordered_map>

#include "onnx/operators/table.h"
#include "onnx/reading/ordering.h"

namespace gradfuse::detail::importer {
namespace {

/// The inputs of the joined step, of which the last four may be left out. The keys are transposed.
/// The scores are multiplied by `Factor` or divided by `Divisor`, and then `Mask` is added.
/// `Filler` replaces the weights that are NaN.
enum AttentionInput : uint8_t { Queries, Keys, Values, Factor, Divisor, Mask, Filler, InputCount };

/// With fewer queries or keys, a head's scores stay in the cache, and the file's steps are as fast.
constexpr int64_t least_joined_length = 512;

/// A short symbolic length gets a guard, so that a long one is captured again. An export takes no
/// guard, since its program would then refuse long inputs.
bool is_long(const Dim& length) {
  return hint(length) >= least_joined_length ||
         (!compiler::is_exporting() && length >= least_joined_length);
}

bool suits_one_operation(const Call& call) {
  const Tensor queries = call[Queries], keys = call[Keys];
  const auto is_alike = [&](const Value& value) {
    return !value.exists() || value.dtype() == queries.dtype();
  };
  const auto is_number = [&](size_t input) {
    return !call.has(input) || (call[input].dim() <= 2 && is(call[input].numel(), 1));
  };
  if (!is_floating_point(queries.dtype()) || !std::ranges::all_of(call.inputs(), is_alike) ||
      std::min({queries.dim(), keys.dim(), call[Values].dim()}) < 2 ||
      !std::ranges::all_of(std::array{Factor, Divisor, Filler}, is_number))
    return false;
  const int64_t rank = std::max({queries.dim(), keys.dim(), call.has(Mask) ? call[Mask].dim() : 0});
  const int64_t axis = call.integer("axis", call.opset() >= 13 ? -1 : 1);
  // A fixed length is asked first, since a short one saves the guard on the other.
  std::array lengths{queries.size(-2), keys.size(-1)};
  if (!lengths[1].is_symbolic()) std::swap(lengths[0], lengths[1]);
  return (axis == -1 || axis == rank - 1) && std::ranges::all_of(lengths, is_long);
}

Tensor in_one_operation(const Call& call) {
  const Tensor values = call[Values], mask = call.optional(Mask);
  const Operand scale = call.has(Factor)    ? Operand(call[Factor])
                        : call.has(Divisor) ? Operand(1 / at_least_single(call[Divisor]))
                                            : Operand(1);
  // The softmax of a query that sees no key is NaN, where the operation gives zeros.
  const Tensor sees_none =
      mask.defined() ? all(isneginf(atleast_1d(mask)), -1, {true}) : zeros({}, {bool_});
  const Tensor queries = broadcast_tensors({call[Queries], sees_none})[0];
  const Tensor mixed = scaled_dot_product_attention(queries, transpose(call[Keys], -2, -1), values,
                                                    {.attn_mask = mask, .scale = scale});
  if (!call.has(Filler)) return mask.defined() ? where(sees_none, NAN, mixed) : mixed;
  return where(sees_none | isnan(mixed), sum(call[Filler] * values, -2, {true}), mixed);
}

Results run_written_attention(const Call& call) {
  try {
    return suits_one_operation(call) ? in_one_operation(call) : Results();
  } catch (const ShapeError&) {
    // The file's own steps then say which of them got the wrong shape.
    return {};
  }
}

constexpr Operator written_attention{"Attention", run_written_attention};

/// Goes back from the product with the values to the product with the keys.
class AttentionFinder {
 public:
  explicit AttentionFinder(Block& block) {
    for (Step& step : block.steps) {
      for (const Slot slot : step.outputs) makers_[slot] = &step;
      for (const Slot slot : step.inputs) ++uses_[slot];
      for (const Slot slot : step.captures) ++uses_[slot];
    }
    for (const Slot slot : block.outputs) ++uses_[slot];
  }

  struct Found {
    Step joined;
    /// From the last to the first.
    std::vector<Step*> parts;
  };

  std::optional<Found> ending_at(Step& last) {
    if (!is_plain(last, "MatMul", 2)) return std::nullopt;
    found_ = {Step(), {&last}};
    found_.joined.op = &written_attention;
    found_.joined.outputs = last.outputs;
    found_.joined.inputs.resize(InputCount, no_slot);
    found_.joined.inputs[Values] = last.inputs[1];
    Step* softmax = filled_softmax(last.inputs[0]);
    if (!softmax) softmax = maker(last.inputs[0], "Softmax", 1);
    if (!softmax) return std::nullopt;
    found_.parts.push_back(softmax);
    if (!masked(softmax->inputs[0])) return std::nullopt;
    found_.joined.name = softmax->name;
    found_.joined.opset = softmax->opset;
    found_.joined.settings = softmax->settings;
    return found_;
  }

 private:
  static bool is_plain(const Step& step, std::string_view name, size_t inputs) {
    return step.op && step.op->name == name && step.inputs.size() == inputs &&
           step.outputs.size() == 1 && !step.is_host_work && step.blocks().empty() &&
           std::ranges::count(step.inputs, no_slot) == 0;
  }

  /// The step that makes a value, if it is of that operator and the value has no further uses.
  Step* maker(Slot slot, std::string_view name, size_t inputs, int uses = 1) {
    Step* step = makers_[slot];
    return step && is_plain(*step, name, inputs) && uses_[slot] == uses ? step : nullptr;
  }

  /// `Where(IsNaN(weights), filler, weights)`
  Step* filled_softmax(Slot slot) {
    Step* choice = maker(slot, "Where", 3);
    Step* test = choice ? maker(choice->inputs[0], "IsNaN", 1) : nullptr;
    if (!test || test->inputs[0] != choice->inputs[2]) return nullptr;
    found_.joined.inputs[Filler] = choice->inputs[1];
    found_.parts.insert(found_.parts.end(), {choice, test});
    return maker(test->inputs[0], "Softmax", 1, 2);
  }

  /// Whether one operand of a step gives scores, as `scores` finds. The other becomes `input`.
  bool through(Step* step, size_t side, AttentionInput input,
               bool (AttentionFinder::*scores)(Slot)) {
    if (!step) return false;
    found_.parts.push_back(step);
    const bool is_found = (this->*scores)(step->inputs[side]);
    if (is_found) found_.joined.inputs[input] = step->inputs[1 - side];
    if (!is_found) found_.parts.pop_back();
    return is_found;
  }

  bool masked(Slot slot) {
    Step* sum = maker(slot, "Add", 2);
    return through(sum, 0, Mask, &AttentionFinder::scaled) ||
           through(sum, 1, Mask, &AttentionFinder::scaled) || scaled(slot);
  }

  bool scaled(Slot slot) {
    Step* times = maker(slot, "Mul", 2);
    return through(times, 0, Factor, &AttentionFinder::product) ||
           through(times, 1, Factor, &AttentionFinder::product) ||
           through(maker(slot, "Div", 2), 0, Divisor, &AttentionFinder::product) || product(slot);
  }

  bool product(Slot slot) {
    Step* step = maker(slot, "MatMul", 2);
    if (!step) return false;
    found_.parts.push_back(step);
    found_.joined.inputs[Queries] = step->inputs[0];
    found_.joined.inputs[Keys] = step->inputs[1];
    return true;
  }

  std::unordered_map<Slot, Step*> makers_;
  std::unordered_map<Slot, int> uses_;
  Found found_;
};

}  // namespace

void join_attention(Block& block) {
  for (Step& step : block.steps) step.last_uses.clear();
  AttentionFinder finder(block);
  for (Step& step : block.steps) {
    for (Block* body : step.blocks()) join_attention(*body);
    std::optional<AttentionFinder::Found> found = finder.ending_at(step);
    if (!found) continue;
    const auto parts = std::make_shared<Block>();
    parts->outputs = step.outputs;
    for (Step* part : std::views::reverse(found->parts))
      parts->steps.push_back(std::exchange(*part, {}));
    trace_uses(*parts);
    step = std::move(found->joined);
    step.parts = parts;
  }
  std::erase_if(block.steps, [](const Step& step) { return !step.op; });
  trace_uses(block);
}

}  // namespace gradfuse::detail::importer
