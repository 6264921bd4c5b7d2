#include "backends/cpu/standalone/entry.h"

#include "backends/cpu/passes.h"
#include "backends/cpu/standalone/driver.h"
#include "codegen/plan/input_layouts.h"
#include "ir/passes.h"
#include "ir/real_graphs.h"

namespace gradfuse::detail::cpu {
namespace {

using namespace loop;
using enum Scalar;

constexpr auto line = static_cast<int64_t>(Buffer::alignment);

/// Whether no buffer with elements is null, and none from `first_output` on overlaps another.
/// `table` has room for two words for each.
Value are_usable(Builder& builder, const Values& buffers, const Values& bytes, size_t first_output,
                 Value table) {
  Value usable = builder.integer(1, Bool);
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Value start = convert(buffers[i], I64);
    usable = usable & (equal(bytes[i], 0) | ~equal(start, 0));
    builder.store(offset(table, 2 * i, I64), start);
    builder.store(offset(table, 2 * i + 1, I64), start + bytes[i]);
  }
  const auto range = [&](Value i) {
    return std::pair(builder.load(offset(table, i * 2, I64), {I64}),
                     builder.load(offset(table, i * 2 + 1, I64), {I64}));
  };
  const Value one = builder.integer(1);
  return builder.fold(
      like(one, first_output), like(one, buffers.size()), one, {usable},
      [&](Value output, const Values& so_far) {
        const auto own = range(output);
        return builder.fold(
            builder.integer(0), output, one, so_far, [&](Value earlier, const Values& apart) {
              const auto other = range(earlier);
              return Values{apart[0] &
                            (min(own.second, other.second) <= max(own.first, other.first))};
            });
      })[0];
}

Function returning(Builder& builder, Value value) {
  builder.emit(Opcode::Return, value.type(), {value});
  return builder.finish();
}

}  // namespace

struct Entry::Choice {
  /// The number of the case, or -1.
  Value number;
  Value arena_bytes;
  /// Of each buffer.
  Values bytes;
};

Entry::Entry(const Procedure& procedure, const Target& target, Parts& parts)
    : procedure_(procedure), parts_(parts), buffers_(procedure.inputs) {
  buffers_.insert(buffers_.end(), procedure.outputs.begin(), procedure.outputs.end());
  for (const Procedure::Case& each : procedure.cases) {
    const Graph graph = optimize_for_cpu(to_real_graph(each.graph));
    const PlanOptions options = PlanOptions{.target = &target}.within_strip();
    parts.add(plans_.emplace_back(ScheduledProgram(graph, {dense_layouts(graph).views}, options),
                                  procedure.symbols));
    const std::vector<int> uses = count_uses(graph);
    constants_.emplace_back();
    for (size_t input = procedure.inputs.size(); const Tensor& constant : each.constants)
      constants_.back().push_back(
          uses[graph.inputs()[input++]] > 0 ? std::optional(parts.add(constant)) : std::nullopt);
  }
}

int64_t Entry::header_bytes() const {
  int64_t words = 2 * std::ssize(buffers_);
  for (const Plan& plan : plans_) words = std::max(words, argument_words(plan));
  return hint(round_up(words * 8, line));
}

Entry::Choice Entry::choose(Builder& builder, const Values& sizes) const {
  Value fits = builder.integer(1, Bool);
  const SizeValues values(builder, procedure_.symbols, sizes, &fits);
  Choice choice{builder.integer(-1), builder.integer(0), {}};
  for (const TensorType& type : buffers_)
    choice.bytes.push_back(values(type.numel() * itemsize(type.dtype)));
  const Value buffers_fit = fits;
  for (size_t i = plans_.size(); i-- > 0;) {
    fits = buffers_fit;
    Value holds = fits;
    for (const Guard& guard : procedure_.cases[i].guards) holds = holds & values.holds(guard);
    const Value bytes = arena_bytes(plans_[i], values);
    choice.number = select(holds & fits, like(bytes, i), choice.number);
    choice.arena_bytes = select(holds & fits, bytes, choice.arena_bytes);
  }
  return choice;
}

Function Entry::workspace_bytes() const {
  Builder builder(std::vector(procedure_.symbols.size(), I64));
  Values sizes;
  for (size_t i = 0; i < procedure_.symbols.size(); ++i) sizes.push_back(builder.argument(i));
  const Choice choice = choose(builder, sizes);
  // The workspace may start anywhere within a cache line.
  return returning(builder,
                   select(choice.number >= 0, choice.arena_bytes + header_bytes() + line, 0));
}

Function Entry::call(Linkage linkage) const {
  const bool by_table = linkage == Linkage::Table;
  std::vector parameters(by_table ? 1 : buffers_.size(), Pointer);
  const size_t first_size = parameters.size();
  parameters.resize(first_size + procedure_.symbols.size(), I64);
  parameters.push_back(Pointer);
  Builder builder(parameters);
  const auto from_table = [&](size_t i) {
    return builder.read(offset(builder.argument(0), i, Pointer), {Pointer});
  };
  const auto part = [&](size_t i) {
    return by_table ? from_table(buffers_.size() + i)
                    : builder.emit(Opcode::Global, {Pointer}, {}, {static_cast<int64_t>(i)});
  };
  Values buffers, sizes;
  for (size_t i = 0; i < buffers_.size(); ++i)
    buffers.push_back(by_table ? from_table(i) : builder.argument(i));
  for (size_t i = 0; i < procedure_.symbols.size(); ++i)
    sizes.push_back(builder.argument(first_size + i));
  const Value workspace = builder.argument(parameters.size() - 1);
  const Value header =
      offset(workspace, compute(Opcode::Neg, convert(workspace, I64)) & (line - 1), I8);

  const auto require = [&](Value condition, Status otherwise) {
    return select(condition, status_value(builder, Status::Ok), status_value(builder, otherwise));
  };
  const Choice choice = choose(builder, sizes);
  Value status = require(choice.number >= 0, Status::WrongSize);
  status = unless_failed(
      status, [&] { return require(~equal(convert(workspace, I64), 0), Status::BadBuffer); });
  status = unless_failed(status, [&] {
    return require(are_usable(builder, buffers, choice.bytes, procedure_.inputs.size(), header),
                   Status::BadBuffer);
  });

  const Value hosts_floats = builder.emit(Opcode::UseUsualFloats, {I64}, {});
  const auto address_of = [&](const Function& function) {
    return part(parts_.number_of(function));
  };
  const Driver driver(builder, header, address_of);
  const Value taken = select(equal(status, 0), choice.number, -1);
  for (size_t i = 0; i < plans_.size(); ++i) {
    Values places = buffers;
    auto next = places.begin() + std::ssize(procedure_.inputs);
    for (const std::optional<size_t>& constant : constants_[i])
      next = places.insert(next, constant ? part(*constant) : header) + 1;
    status = builder.when(equal(taken, i), {status}, [&] {
      return Values{driver.run(plans_[i], {builder, procedure_.symbols, sizes}, places,
                               offset(header, header_bytes(), I8))};
    })[0];
  }
  builder.emit(Opcode::RestoreFloats, {}, {hosts_floats});
  return returning(builder, status);
}

}  // namespace gradfuse::detail::cpu
