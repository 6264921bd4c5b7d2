#include "backends/reference/primitives.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/reference/formulas.h"

namespace gradfuse::detail::reference {
namespace {

Number combine(Prim prim, const Number& a, const Number& b) {
  return compute_element(prim, std::array{a, b});
}

int64_t checked_index(const Number& index, int64_t bound, CheckRole role = CheckRole::Index) {
  const int64_t value = to_integer(index);
  if (value < 0 || value >= bound) raise_failed_check(role, value, bound);
  return value;
}

Number contract(const Array& a, const Array& b, const Index& index, const Number& zero) {
  Index left = index;
  Index right = index;
  Number sum = zero;
  for (int64_t k = 0; k < a.size(index.size() - 1); ++k) {
    left[index.size() - 1] = right[index.size() - 2] = k;
    sum = combine(Prim::Add, sum, combine(Prim::Mul, a[left], b[right]));
  }
  return sum;
}

Number convolve(const Array& x, const Array& weight, const Axes& steps, const Index& index,
                const Number& zero) {
  const Array filter{Shape(weight.shape.begin() + 2, weight.shape.end())};
  const size_t rank = steps.size() / 2;
  Number sum = zero;
  for (int64_t position = 0; position < hint(product(filter.shape)); ++position) {
    Index tap = filter.index(static_cast<size_t>(position));
    tap.insert(tap.begin(), {index[0], index[2]});
    Index from = index;
    from[2] = tap[2];
    for (size_t i = 0; i < rank; ++i)
      from[3 + i] = index[3 + i] * steps[i] + tap[3 + i] * steps[rank + i];
    sum = combine(Prim::Add, sum, combine(Prim::Mul, x[from], weight[tap]));
  }
  return sum;
}

/// The element at one position of a result that `out` gives the shape of.
Number element(Prim prim, const Operands& in, const Attributes& at, const Array& out,
               size_t position, const Number& zero) {
  const Index index = out.index(position);
  Index from = index;
  switch (prim) {
    case Prim::Constant: return at.value;
    case Prim::Size: return hint(at.sizes[0]);
    case Prim::Iota: return index[0];
    case Prim::CheckIndex:
      return checked_index((*in[0])[index], hint(at.sizes[0]), static_cast<CheckRole>(at.axes[0]));
    case Prim::Contract: return contract(*in[0], *in[1], index, zero);
    case Prim::Expand:
      for (size_t axis = 0; axis < from.size(); ++axis) from[axis] %= in[0]->size(axis);
      return (*in[0])[from];
    case Prim::Permute:
      for (size_t i = 0; i < from.size(); ++i) from[static_cast<size_t>(at.axes[i])] = index[i];
      return (*in[0])[from];
    case Prim::Slice: from[at.axis()] += hint(at.sizes[0]); return (*in[0])[from];
    case Prim::Gather:
      from[at.axis()] = checked_index((*in[1])[index], in[0]->size(at.axis()));
      return (*in[0])[from];
    case Prim::Convolve: return convolve(*in[0], *in[1], at.axes, index, zero);
    case Prim::Flip:
      from[at.axis()] = out.size(at.axis()) - 1 - index[at.axis()];
      return (*in[0])[from];
    case Prim::Window:
      from[at.axis()] = index[at.axis()] * hint(at.sizes[2]) + index.back() * hint(at.sizes[3]);
      return (*in[0])[from];
    case Prim::Concat:
      for (size_t part = 0;; from[at.axis()] -= hint(at.sizes[part++])) {
        if (from[at.axis()] < hint(at.sizes[part])) return (*in[part])[from];
      }
    default: break;
  }
  if (info(prim).kind != PrimKind::Elementwise) return in[0]->elements.at(position);
  SmallVector<Number, 3> operands;
  for (const Array* operand : in) operands.push_back(operand->elements.at(position));
  return compute_element(prim, operands);
}

void reduce(Prim step, const Array& x, const Axes& axes, Array& out) {
  if (step == Prim::Mul) std::ranges::fill(out.elements, Number(int64_t{1}));
  std::vector<bool> started(out.elements.size(), step == Prim::Add);
  for (size_t position = 0; position < x.elements.size(); ++position) {
    Index index = x.index(position);
    for (size_t i = axes.size(); i-- > 0;) index.erase(index.begin() + axes[i]);
    const size_t target = out.position(index);
    const Number& value = x.elements[position];
    out.elements[target] = started[target] ? combine(step, out.elements[target], value) : value;
    started[target] = true;
  }
}

void scatter(bool adds, const Operands& in, size_t axis, Array& out) {
  out = *in[0];
  for (size_t position = 0; position < in[2]->elements.size(); ++position) {
    Index index = in[2]->index(position);
    index[axis] = checked_index(in[1]->elements[position], out.size(axis));
    Number& target = out.elements[out.position(index)];
    const Number& update = in[2]->elements[position];
    target = adds ? combine(Prim::Add, target, update) : update;
  }
}

void overlap_add(const Array& windows, const Attributes& at, Array& out) {
  for (size_t position = 0; position < windows.elements.size(); ++position) {
    Index index = windows.index(position);
    index[at.axis()] = index[at.axis()] * hint(at.sizes[1]) + index.back() * hint(at.sizes[2]);
    Number& target = out.elements.at(out.position(index));
    target = combine(Prim::Add, target, windows.elements[position]);
  }
}

/// Each element follows from the one before it, which comes earlier in row-major order.
void scan(const Operands& in, size_t axis, Array& out) {
  for (size_t position = 0; position < out.elements.size(); ++position) {
    Index before = out.index(position);
    const bool first = before[axis]-- == 0;
    Number carried = first ? out.elements[position] : out[before];
    if (in.size() == 2) {
      const Number& factor = in[0]->elements[position];
      carried = first ? factor : combine(Prim::Mul, factor, carried);
    }
    out.elements[position] = combine(Prim::Add, carried, in.back()->elements[position]);
  }
}

void arg_sort(const Array& x, bool descending, Array& out) {
  const auto length = static_cast<size_t>(x.size(x.shape.size() - 1));
  for (size_t row = 0; row < x.elements.size(); row += length) {
    const auto key = [&](size_t i) {
      const bool is_nan = std::isnan(to_double(x.elements[row + i]));
      return std::pair(is_nan, is_nan ? Number() : x.elements[row + i]);
    };
    std::vector<size_t> order(length);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](size_t a, size_t b) {
      return key(a) == key(b) ? a < b : (key(a) < key(b)) != descending;
    });
    for (size_t i = 0; i < length; ++i) out.elements[row + i] = static_cast<int64_t>(order[i]);
  }
}

}  // namespace

void evaluate(Prim prim, const Operands& in, const Attributes& at, Array& out) {
  switch (prim) {
    case Prim::Sum: return reduce(Prim::Add, *in[0], at.axes, out);
    case Prim::Prod: return reduce(Prim::Mul, *in[0], at.axes, out);
    case Prim::Max:
    case Prim::FirstMax: return reduce(Prim::Maximum, *in[0], at.axes, out);
    case Prim::Min: return reduce(Prim::Minimum, *in[0], at.axes, out);
    case Prim::Scatter:
    case Prim::ScatterAdd: return scatter(prim == Prim::ScatterAdd, in, at.axis(), out);
    case Prim::OverlapAdd: return overlap_add(*in[0], at, out);
    case Prim::CumSum:
    case Prim::Recurrence: return scan(in, at.axis(), out);
    case Prim::ArgSort: return arg_sort(*in[0], at.axes[0] != 0, out);
    default:
      for (size_t position = 0; position < out.elements.size(); ++position) {
        out.elements[position] = element(prim, in, at, out, position, out.elements[position]);
      }
  }
}

}  // namespace gradfuse::detail::reference
