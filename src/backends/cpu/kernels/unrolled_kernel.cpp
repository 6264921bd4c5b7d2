#include <algorithm>
#include <bit>
#include <map>

#include "backends/cpu/kernels/kernel_builder.h"
#include "codegen/loop/conversions.h"
#include "codegen/math/formulas.h"

// Generates a kernel with no loops, for a run of ops on tiny values. While it generates code, it
// tracks which lane of which register holds each element. A transposition or a concatenation only
// changes that record, and shuffles are emitted when arithmetic needs the elements side by side.

namespace gradfuse::detail::cpu {
namespace {

using namespace loop;

/// Where one element is: lane `position` of `vector` or, if that is empty, at `position` in the
/// memory of `owner`.
struct Element {
  Value vector = {};
  int64_t position = 0;
  OpId owner = 0;

  bool is_beside(const Element& other) const {
    return vector ? other.vector && vector.id == other.vector.id
                  : !other.vector && owner == other.owner;
  }
};

using Elements = std::vector<Element>;
/// Positions in an op's result that are computed in one vector.
using LaneGroup = std::vector<size_t>;

int lanes_to_hold(size_t count) { return static_cast<int>(std::bit_ceil(count)); }

/// Follows each element through the ops, so that views, copies and concatenations cost nothing. It
/// writes to memory only at the end.
class UnrolledKernel {
 public:
  explicit UnrolledKernel(const KernelSource& source)
      : source_(source), program_(source.program), builder_(source) {}

  KernelCode emit() {
    for (const OpId id : source_.kernel.ops) {
      const Op& op = program_.ops[id];
      const Elements result = compute(op);
      const std::vector<int64_t> places =
          places_of(op.target ? op.target->view : View::row_major(op.rows()));
      for (size_t i = 0; i < result.size(); ++i) known_[program_.owner(id)][places[i]] = result[i];
    }
    // All loads are emitted before any store, because an input may share memory with an output, as
    // a total does in a loop over strips.
    std::vector<std::pair<Value, Value>> stores;
    for (const OpId id : source_.kernel.ops) {
      if (source_.stored[id]) add_stores(id, stores);
    }
    for (const auto& [address, value] : stores) builder_.store(address, value);
    return builder_.finish_kernel(0);
  }

 private:
  size_t widest(DType dtype) const {
    return static_cast<size_t>(source_.target.vector_bytes /
                               std::max(bytes_of(register_scalar(dtype)), 4));
  }

  Elements elements_of(const Read& read) {
    const Op& from = program_.ops[read.source];
    const OpId owner = program_.owner(read.source);
    const auto& known = known_[owner];
    Elements elements;
    for (const int64_t place : places_of(read.view)) {
      if (from.is_free()) {
        elements.push_back(
            {from.kind == OpKind::Index ? builder_.integer(place) : builder_.free_value(from)});
      } else {
        elements.push_back(known.contains(place) ? known.at(place)
                                                 : Element{{}, place, read.source});
      }
    }
    return elements;
  }

  /// The first of `count` neighbours in memory, as the first lane of a register.
  Element load(const Element& first, size_t count) {
    const DType dtype = program_.ops[first.owner].dtype;
    const Type type{memory_scalar(dtype), static_cast<int>(count)};
    const Value stored =
        builder_.read(offset(builder_.memory(first.owner), first.position, type.scalar), type);
    return {from_memory(stored, dtype, source_.target)};
  }

  /// Loads what is in memory, in as few whole vectors as it can.
  void bring_in(Elements& elements) {
    for (size_t i = 0; i < elements.size(); ++i) {
      if (elements[i].vector) continue;
      size_t count = 1;
      while (i + count < elements.size() && elements[i + count].is_beside(elements[i]) &&
             elements[i + count].position == elements[i].position + static_cast<int64_t>(count))
        ++count;
      count = std::bit_floor(count);
      const Value vector = load(elements[i], count).vector;
      for (size_t lane = 0; lane < count; ++lane)
        elements[i + lane] = {vector, static_cast<int64_t>(lane)};
    }
  }

  /// Brings elements together in one vector, or in a scalar if they are all the same. Any spare
  /// lanes repeat one of the elements, or hold one of its neighbours.
  Value gather(Elements elements) {
    bring_in(elements);
    const Element first = elements[0];
    const auto all = [&](const auto& test) {
      int64_t lane = 0;
      return std::ranges::all_of(elements, [&](const Element& each) {
        return each.is_beside(first) && test(each.position, lane++);
      });
    };
    const int lanes = lanes_to_hold(elements.size());
    if (all([&](int64_t position, int64_t) { return position == first.position; })) {
      return first.vector.type().lanes == 1 ? first.vector : shuffle({first.vector}, 1, [&](int) {
        return static_cast<int>(first.position);
      });
    }
    if (first.vector.type().lanes == lanes && all(std::equal_to())) return first.vector;

    elements.resize(static_cast<size_t>(lanes), elements.back());
    Value result;
    for (auto source = elements.begin(); source != elements.end(); ++source) {
      const auto is_here = [&](const Element& each) { return each.is_beside(*source); };
      if (std::any_of(elements.begin(), source, is_here)) continue;
      const Value spread = shuffle({source->vector}, lanes, [&](int lane) {
        const Element& wanted = elements[static_cast<size_t>(lane)];
        return static_cast<int>(is_here(wanted) ? wanted.position : source->position);
      });
      result = !result ? spread : shuffle({result, spread}, lanes, [&](int lane) {
        return is_here(elements[static_cast<size_t>(lane)]) ? lanes + lane : lane;
      });
    }
    return result;
  }

  /// The groups in which an operand's elements are in registers, if no element is there twice.
  static std::optional<std::vector<LaneGroup>> groups_of(const Elements& operand) {
    std::map<uint32_t, std::map<int64_t, size_t>> registers;
    for (size_t i = 0; i < operand.size(); ++i) {
      if (!operand[i].vector) return std::nullopt;
      if (!registers[operand[i].vector.id].emplace(operand[i].position, i).second)
        return std::nullopt;
    }
    std::vector<LaneGroup> groups;
    for (const auto& [id, lanes] : registers) {
      groups.emplace_back();
      for (const auto& [lane, position] : lanes) groups.back().push_back(position);
    }
    return groups;
  }

  /// Chooses which elements of the result to compute together. Following an operand's grouping
  /// saves shuffles, and is preferred unless packing full vectors would save more arithmetic.
  std::vector<LaneGroup> choose_groups(const Op& op, std::span<const Elements> operands) const {
    std::vector<LaneGroup> packed;
    for (size_t i = 0; i < operands[0].size(); ++i) {
      if (i % widest(op.dtype) == 0) packed.emplace_back();
      packed.back().push_back(i);
    }
    constexpr size_t cost_of_moving = 2;
    const auto cost = static_cast<size_t>(KernelBuilder::cost(op));
    for (const Elements& operand : operands) {
      const std::optional<std::vector<LaneGroup>> own = groups_of(operand);
      if (own && own->size() * cost <= packed.size() * cost + own->size() * cost_of_moving)
        return *own;
    }
    return packed;
  }

  /// `steps` has the operands for each term of a reduction or a product. A map has a single entry.
  Elements compute_groups(const Op& op, const std::vector<std::vector<Elements>>& stages) {
    Elements result(stages[0][0].size());
    for (const LaneGroup& group : choose_groups(op, stages[0])) {
      Value value;
      for (const std::vector<Elements>& stage : stages) {
        Values operands;
        for (const Elements& operand : stage) {
          Elements own;
          for (const size_t position : group) own.push_back(operand[position]);
          operands.push_back(gather(std::move(own)));
        }
        value = step(op, value, operands);
      }
      if (op.kind != OpKind::Map) value = cast(value, op.dtype, source_.target);
      for (size_t lane = 0; lane < group.size(); ++lane)
        result[group[lane]] = {value, value.type().lanes == 1 ? 0 : static_cast<int64_t>(lane)};
    }
    return result;
  }

  Value step(const Op& op, Value total, const Values& operands) {
    if (op.kind == OpKind::Map) return builder_.map(op, operands);
    if (op.kind == OpKind::Contract)
      return multiply_add(operands[0], operands[1], total ? total : like(operands[0], 0));
    if (!total) total = identity_of(builder_, op.prim, op.dtype);
    const Value term = operands.size() > 1 ? operands[0] * operands[1] : operands[0];
    const Value wide = builder_.as_term(op, term, total.type().scalar);
    return combine(op.prim, total, op.squares ? wide * wide : wide, op.dtype);
  }

  Elements compute(const Op& op) {
    SmallVector<Read, 2> reads = op.reads;
    if (op.only_copies() || op.target) return elements_of(reads[0]);
    if (op.kind == OpKind::Contract) {
      // Both become [batch..., rows, columns, depth].
      const size_t column = op.space.size() - 1;
      std::swap(reads[1].view.sizes[column - 1], reads[1].view.sizes[column]);
      std::swap(reads[1].view.strides[column - 1], reads[1].view.strides[column]);
      insert_axis(reads[0].view, column, op.space[column], 0);
      insert_axis(reads[1].view, column - 1, op.space[column - 1], 0);
    }
    const auto count = static_cast<size_t>(hint(product(reads[0].view.sizes)) / hint(op.rows()));
    std::vector<std::vector<Elements>> stages(count, std::vector<Elements>(reads.size()));
    for (size_t operand = 0; operand < reads.size(); ++operand) {
      size_t position = 0;
      for (const Element& element : elements_of(reads[operand]))
        stages[position++ % count][operand].push_back(element);
    }
    return compute_groups(op, stages);
  }

  /// Appends an address and a value for each vector that the kernel must store in the memory of
  /// `id`.
  void add_stores(OpId id, std::vector<std::pair<Value, Value>>& stores) {
    const DType dtype = program_.ops[id].dtype;
    const std::map<int64_t, Element>& known = known_[program_.owner(id)];
    for (auto next = known.begin(); next != known.end();) {
      const int64_t start = next->first;
      Elements run;
      while (run.size() < widest(dtype) && known.contains(start + std::ssize(run)))
        run.push_back(known.at(start + std::ssize(run)));
      run.resize(std::bit_floor(run.size()));
      std::advance(next, run.size());
      stores.emplace_back(
          offset(builder_.memory(id), start, memory_scalar(dtype)),
          broadcast(to_memory(gather(run), dtype, source_.target), static_cast<int>(run.size())));
    }
  }

  const KernelSource& source_;
  const Program& program_;
  KernelBuilder builder_;
  /// For each owner of memory, the elements that this kernel has given it.
  std::map<OpId, std::map<int64_t, Element>> known_;
};

}  // namespace

KernelCode emit_unrolled_kernel(const KernelSource& source) {
  return UnrolledKernel(source).emit();
}

}  // namespace gradfuse::detail::cpu
