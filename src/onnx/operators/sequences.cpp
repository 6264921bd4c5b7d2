#include "onnx/operators/table.h"

namespace gradfuse::detail::importer {
namespace {

using Sequence = Value::Sequence;

/// The position that an input gives, or else the last of the `count` that there can be.
ptrdiff_t position_in(const Call& call, size_t input, size_t count) {
  const auto length = std::ssize(call.value(0).items());
  const int64_t given =
      call.has(input) ? call.size(input).specialize() : static_cast<int64_t>(count) - 1;
  const int64_t position = given < 0 ? given + length : given;
  if (position < 0 || position >= static_cast<int64_t>(count))
    fail<IndexError>("a sequence of {} tensors has no position {}", length, given);
  return position;
}

Results run_sequence_insert(const Call& call) {
  Sequence items = call.value(0).items();
  items.insert(items.begin() + position_in(call, 2, items.size() + 1), call.value(1));
  return Value(std::move(items));
}

Results run_sequence_erase(const Call& call) {
  Sequence items = call.value(0).items();
  items.erase(items.begin() + position_in(call, 1, items.size()));
  return Value(std::move(items));
}

Results run_split_to_sequence(const Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(0);
  const std::vector<Tensor> parts = call.has(1)                   ? split(x, call.sizes(1), axis)
                                    : call.flag("keepdims", true) ? split(x, 1, axis)
                                                                  : unbind(x, axis);
  return Value(Sequence(parts.begin(), parts.end()));
}

Results run_concat_from_sequence(const Call& call) {
  std::vector<Tensor> parts;
  for (const Value& item : call.value(0).items()) parts.push_back(item.tensor());
  return call.flag("new_axis") ? stack(parts, call.integer("axis"))
                               : concat(parts, call.integer("axis"));
}

Results run_sequence_map(const Call& call) {
  const Block& body = call.block("body");
  const size_t length = call.value(0).items().size();
  std::vector<Sequence> outputs(body.outputs.size());
  for (size_t i = 0; i < length; ++i) {
    ValueList inputs;
    for (const Value& input : call.inputs()) {
      if (!input.is_tensor() && input.items().size() != length)
        fail<ShapeError>("needs sequences of one length, but got {} and {}", length,
                         input.items().size());
      inputs.push_back(input.is_tensor() ? input : input.items()[i]);
    }
    const ValueList own = call.frame().run(body, inputs);
    for (size_t k = 0; k < own.size(); ++k) outputs[k].push_back(own[k]);
  }
  Results results;
  for (Sequence& items : outputs) results.push_back(Value(std::move(items)));
  return results;
}

}  // namespace

Operators sequence_operators() {
  using enum Operator::Kind;
  using C = const Call&;
  constexpr Operator::Inputs measured{.types_only = at(0)};
  return {
      {"SequenceEmpty", [](C) -> Results { return Value(Sequence()); }, Other, {0}},
      {"SequenceConstruct",
       [](C c) -> Results { return Value(Sequence(c.inputs().begin(), c.inputs().end())); }},
      {"SequenceAt",
       [](C c) -> Results {
         return c.value(0).items()[position_in(c, 1, c.value(0).items().size())];
       },
       Other,
       {2, at(1)}},
      {"SequenceInsert", run_sequence_insert, Other, {2, at(2)}},
      {"SequenceErase", run_sequence_erase, Other, {1, at(1)}},
      {"SequenceLength",
       [](C c) -> Results { return Value(SizeTensor{int64, {}, {c.value(0).items().size()}}); },
       Other, measured},
      {"SplitToSequence", run_split_to_sequence, Other, {1, at(1)}},
      {"ConcatFromSequence", run_concat_from_sequence},
      {"SequenceMap", run_sequence_map},
      {"Optional", [](C c) -> Results { return c.has(0) ? c.value(0) : Value(); }, Other, {0}},
      {"OptionalGetElement", [](C c) -> Results { return c.value(0); }},
      {"OptionalHasElement",
       [](C c) -> Results { return Value(SizeTensor{bool_, {}, {c.has(0) ? 1 : 0}}); },
       Other,
       {.least = 0, .types_only = at(0)}},
  };
}

}  // namespace gradfuse::detail::importer
