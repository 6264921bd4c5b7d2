#include <set>

#include "onnx/call.h"
#include "onnx/operators/table.h"

namespace gradfuse::detail::importer {
namespace {

using Marks = std::vector<bool>;

bool can_be_on_host(const Initializer& initializer) {
  return initializer.tensor.numel() <= most_host_elements;
}

/// Follows values backward through a network, from their uses to where they come from.
class Roles {
 public:
  explicit Roles(Network& network)
      : network_(network), origins_(network.constants.size()), varies_(origins_.size()) {
    for (const Slot slot : network.main.inputs) varies_[slot] = true;
    for (const Initializer& each : network.initializers) varies_[each.slot] = !can_be_on_host(each);
    varies_[no_slot] = false;
    survey(network.main);
  }

  void assign() {
    const Marks wanted = mark_host_work();
    const Marks computed_with = mark_data();
    const Marks frozen = mark_frozen();
    for (size_t i = 0; i < network_.initializers.size(); ++i) {
      Initializer& each = network_.initializers[i];
      const bool is_scalar = each.tensor.dim() == 0;
      // A float that only gives sizes, such as the scale of an image, is no weight.
      if (!is_inexact(each.tensor.dtype()) ||
          (wanted[each.slot] && !varies_[each.slot] && (is_scalar || !computed_with[each.slot]))) {
        network_.constants[each.slot] = Value::constant(each.tensor, each.narrow);
        continue;
      }
      // Exporters store the numbers in a model's code, such as an epsilon, as tensors with no axes.
      each.trainable = !is_scalar && !each.narrow && !frozen[each.slot];
      network_.weights.push_back(i);
      if (!network_.weight_dtype && each.trainable && is_floating_point(each.tensor.dtype()))
        network_.weight_dtype = each.tensor.dtype();
    }
    take_out_constants(network_.main);
  }

 private:
  struct Origin {
    /// The step that computes it, or whose body has it as an input.
    Step* step = nullptr;
    /// For such an input: that body.
    Block* body = nullptr;
  };

  static bool reads(const Step& step, size_t input) {
    return !is_among(step.op->inputs.types_only, input);
  }

  void survey(Block& block) {
    for (Step& step : block.steps) {
      steps_.push_back(&step);
      bool varies = step.op->kind == Operator::Kind::Random;
      for (size_t i = 0; i < step.inputs.size(); ++i)
        varies = varies || (reads(step, i) && varies_[step.inputs[i]]);
      for (Block* body : step.blocks()) {
        for (const Slot slot : body->inputs) origins_[slot] = {&step, body};
        survey(*body);
        for (const Slot slot : body->outputs) varies = varies || varies_[slot];
      }
      for (const Slot slot : step.outputs) {
        origins_[slot] = {&step};
        varies_[slot] = varies && slot != no_slot;
      }
    }
    origins_[no_slot] = {};
  }

  /// Marks the slots in `left`, and what they are computed from by steps that `passes` accepts.
  /// It does not go into the inputs that a step reads on the host.
  Marks spread(std::vector<Slot> left, FunctionRef<bool(Slot, const Origin&)> passes) const {
    Marks marks(origins_.size());
    std::set<const Step*> visited;
    while (!left.empty()) {
      const Slot slot = left.back();
      left.pop_back();
      if (marks[slot]) continue;
      marks[slot] = true;
      const Step* step = origins_[slot].step;
      if (!step || !passes(slot, origins_[slot]) || !visited.insert(step).second) continue;
      for (size_t i = 0; i < step->inputs.size(); ++i) {
        if (reads(*step, i) && !is_among(step->op->inputs.on_host, i))
          left.push_back(step->inputs[i]);
      }
      for (const Block* body : step->blocks())
        left.insert(left.end(), body->outputs.begin(), body->outputs.end());
    }
    return marks;
  }

  /// The inputs of all steps at the positions that `chosen` accepts.
  std::vector<Slot> inputs_where(FunctionRef<bool(const Step&, size_t)> chosen) const {
    std::vector<Slot> slots;
    for (const Step* step : steps_) {
      for (size_t i = 0; i < step->inputs.size(); ++i) {
        if (chosen(*step, i)) slots.push_back(step->inputs[i]);
      }
    }
    return slots;
  }

  /// Returns which values are wanted on the host.
  Marks mark_host_work() const {
    const auto is_needed = [](const Step& step, size_t i) {
      return is_among(step.op->inputs.on_host, i);
    };
    spread(inputs_where(is_needed), [&](Slot slot, const Origin& origin) {
      if (origin.body) origin.body->wants_inputs_on_host = true;
      origin.step->may_fix_sizes = true;
      return !varies_[slot];
    });
    const auto is_wanted = [&](const Step& step, size_t i) {
      return is_needed(step, i) || is_among(step.op->inputs.better_on_host, i);
    };
    return spread(inputs_where(is_wanted), [&](Slot slot, const Origin& origin) {
      if (!varies_[slot]) origin.step->is_host_work = true;
      return !varies_[slot];
    });
  }

  /// Returns which values take part in the tensors that the model computes.
  Marks mark_data() const {
    std::vector<Slot> data = inputs_where([](const Step& step, size_t i) {
      const bool is_optional = is_among(step.op->inputs.better_on_host, i);
      return (!step.is_host_work || is_optional) && reads(step, i) &&
             !is_among(step.op->inputs.on_host, i);
    });
    data.insert(data.end(), network_.main.outputs.begin(), network_.main.outputs.end());
    for (const Step* step : steps_) {
      for (const Block* body : step->blocks())
        data.insert(data.end(), body->outputs.begin(), body->outputs.end());
    }
    return spread(std::move(data), [](Slot, const Origin&) { return true; });
  }

  Marks mark_frozen() const {
    const auto is_frozen = [](const Step& step, size_t i) {
      return is_among(step.op->inputs.frozen, i);
    };
    return spread(inputs_where(is_frozen), [](Slot, const Origin& origin) {
      const std::string_view name = origin.step->op->name;
      return name == "Identity" || name == "Cast";
    });
  }

  /// Removes the steps whose results are the same sizes in every call, and the `Constant` ones.
  void take_out_constants(Block& block) {
    std::vector<Value>& constants = network_.constants;
    std::vector<Step> left;
    for (Step& step : block.steps) {
      for (Block* body : step.blocks()) take_out_constants(*body);
      const std::optional<Value> value = constant_result(step, constants);
      if (value && step.outputs[0] != no_slot) {
        constants[step.outputs[0]] = *value;
        continue;
      }
      std::erase_if(step.last_uses, [&](Slot slot) { return constants[slot].exists(); });
      left.push_back(std::move(step));
    }
    block.steps = std::move(left);
  }

  Network& network_;
  std::vector<Origin> origins_;
  /// Whether a value depends on the elements of an input, of a large tensor, or on chance.
  Marks varies_;
  std::vector<Step*> steps_;
};

}  // namespace

void assign_roles(Network& network) { Roles(network).assign(); }

}  // namespace gradfuse::detail::importer
