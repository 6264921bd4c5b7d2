#include "backends/reference/primitives.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/reference/formulas.h"
#include "core/diagnostics.h"

namespace gradfuse::detail::reference {
namespace {

Number combine(ElementwisePrim prim, const Array& like, const Number& a, const Number& b) {
  return compute_element(prim, std::array{a, b}, like.dtype);
}

Number plus(const Array& like, const Number& a, const Number& b) {
  return combine(ElementwisePrim::Add, like, a, b);
}

Number times(const Array& like, const Number& a, const Number& b) {
  return combine(ElementwisePrim::Mul, like, a, b);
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
    sum = plus(a, sum, times(a, a[left], b[right]));
  }
  return sum;
}

Number convolve(const Array& x, const Array& weight, const attr::Convolve& at, const Index& index,
                const Number& zero) {
  const Array filter{weight.dtype, Shape(weight.shape.begin() + 2, weight.shape.end())};
  const size_t rank = at.sizes.size();
  Number sum = zero;
  for (int64_t position = 0; position < hint(product(filter.shape)); ++position) {
    Index tap = filter.index(static_cast<size_t>(position));
    tap.insert(tap.begin(), {index[0], index[2]});
    Index from = index;
    from[2] = tap[2];
    for (size_t i = 0; i < rank; ++i)
      from[3 + i] = index[3 + i] * at.strides[i] + tap[3 + i] * at.dilations[i];
    sum = plus(x, sum, times(x, x[from], weight[tap]));
  }
  return sum;
}

/// Sets each element to `element(index)`.
void fill(Array& out, FunctionRef<Number(const Index&)> element) {
  for (size_t position = 0; position < out.elements.size(); ++position)
    out.elements[position] = element(out.index(position));
}

/// Each element is one of `x`. `locate` turns an index of `out` into that element's.
void rearrange(const Array& x, Array& out, FunctionRef<void(Index&)> locate) {
  fill(out, [&](Index index) {
    locate(index);
    return x[index];
  });
}

void map(ElementwisePrim prim, const Operands& in, const Attributes& at, Array& out) {
  for (size_t position = 0; position < out.elements.size(); ++position) {
    SmallVector<Number, 3> operands;
    for (const Array* operand : in) operands.push_back(operand->elements.at(position));
    if (const auto* check = at.find<attr::Check>())
      checked_index(operands[0], hint(check->bound), check->role);
    out.elements[position] = compute_element(prim, operands, in.back()->dtype);
  }
}

void expand(const Array& x, Array& out) {
  rearrange(x, out, [&](Index& index) {
    for (size_t axis = 0; axis < index.size(); ++axis) index[axis] %= x.size(axis);
  });
}

void permute(const Array& x, const Axes& axes, Array& out) {
  rearrange(x, out, [&](Index& index) {
    const Index given = index;
    for (size_t i = 0; i < index.size(); ++i) index[static_cast<size_t>(axes[i])] = given[i];
  });
}

void window(const Array& x, const attr::Window& at, Array& out) {
  rearrange(x, out, [&](Index& index) {
    index[at.axis] = index[at.axis] * hint(at.step) + index.back() * hint(at.dilation);
  });
}

void gather(const Array& x, const Array& indices, size_t axis, Array& out) {
  rearrange(x, out,
            [&](Index& index) { index[axis] = checked_index(indices[index], x.size(axis)); });
}

void concat(const Operands& parts, size_t axis, Array& out) {
  fill(out, [&](Index index) {
    for (size_t part = 0;; index[axis] -= parts[part++]->size(axis)) {
      if (index[axis] < parts[part]->size(axis)) return (*parts[part])[index];
    }
  });
}

void reduce(ElementwisePrim step, const Array& x, const Attributes& at, Array& out) {
  const Axes& axes = at.as<attr::Reduce>().axes;
  if (step == ElementwisePrim::Mul) std::ranges::fill(out.elements, Number(int64_t{1}));
  std::vector<bool> started(out.elements.size(), step == ElementwisePrim::Add);
  for (size_t position = 0; position < x.elements.size(); ++position) {
    Index index = x.index(position);
    for (size_t i = axes.size(); i-- > 0;) index.erase(index.begin() + axes[i]);
    const size_t target = out.position(index);
    const Number& value = x.elements[position];
    out.elements[target] = started[target] ? combine(step, x, out.elements[target], value) : value;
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
    target = adds ? plus(out, target, update) : update;
  }
}

void overlap_add(const Array& windows, const attr::OverlapAdd& at, Array& out) {
  for (size_t position = 0; position < windows.elements.size(); ++position) {
    Index index = windows.index(position);
    index[at.axis] = index[at.axis] * hint(at.step) + index.back() * hint(at.dilation);
    Number& target = out.elements.at(out.position(index));
    target = plus(out, target, windows.elements[position]);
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
      carried = first ? factor : times(out, factor, carried);
    }
    out.elements[position] = plus(out, carried, in.back()->elements[position]);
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

void evaluate(Prim prim, const Operands& in, const Attributes& at, std::span<Array> results) {
  Array& out = results[0];
  if (is_elementwise(prim)) return map(static_cast<ElementwisePrim>(prim), in, at, out);
  const Number zero = convert(int64_t{0}, out.dtype);
  using enum StructuredPrim;
  switch (static_cast<StructuredPrim>(prim)) {
    case Constant: return fill(out, [&](const Index&) { return at.as<attr::Constant>().value; });
    case Size: return fill(out, [&](const Index&) { return hint(at.as<attr::Size>().size); });
    case Iota: return fill(out, [](const Index& index) { return index[0]; });
    case Alias:
    case Detach:
    case Reassigned:
    case Contiguous:
    case Reshape:
    case Barrier: out.elements = in[0]->elements; return;
    case Expand: return expand(*in[0], out);
    case Permute: return permute(*in[0], at.as<attr::Permute>().axes, out);
    case Slice:
      return rearrange(*in[0], out,
                       [&](Index& i) { i[at.axis()] += hint(at.as<attr::Slice>().start); });
    case Flip:
      return rearrange(*in[0], out,
                       [&](Index& i) { i[at.axis()] = out.size(at.axis()) - 1 - i[at.axis()]; });
    case Window: return window(*in[0], at.as<attr::Window>(), out);
    case Sum: return reduce(ElementwisePrim::Add, *in[0], at, out);
    case Prod: return reduce(ElementwisePrim::Mul, *in[0], at, out);
    case Max:
    case FirstMax: return reduce(ElementwisePrim::Maximum, *in[0], at, out);
    case Min: return reduce(ElementwisePrim::Minimum, *in[0], at, out);
    case Contract:
      return fill(out, [&](const Index& i) { return contract(*in[0], *in[1], i, zero); });
    case Convolve:
      return fill(out, [&](const Index& i) {
        return convolve(*in[0], *in[1], at.as<attr::Convolve>(), i, zero);
      });
    case Gather: return gather(*in[0], *in[1], at.axis(), out);
    case Scatter:
    case ScatterAdd: return scatter(prim == Prim::ScatterAdd, in, at.axis(), out);
    case Concat: return concat(in, at.axis(), out);
    case OverlapAdd: return overlap_add(*in[0], at.as<attr::OverlapAdd>(), out);
    case CumSum:
    case Recurrence: return scan(in, at.axis(), out);
    case ArgSort: return arg_sort(*in[0], at.as<attr::Sort>().descending, out);
    case Cholesky:
    case Lu:
    case Solve:
    case SolveLower:
    case LogDet: return factorize(static_cast<FactorizationPrim>(prim), in, at, results);
    case Input:
    case Call:
    case Result: break;
  }
  fail("internal error: only the interpreter evaluates {}", info(prim).name);
}

}  // namespace gradfuse::detail::reference
