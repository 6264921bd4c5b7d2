#include "codegen/scalars/elements.h"

#include <algorithm>

#include "core/number.h"
#include "ir/view.h"

namespace gradfuse::detail::codegen {
namespace {

using SmallTensors = std::span<const SmallTensor>;

Scalars viewed(const SmallTensor& x, const View& view) {
  Scalars elements;
  for (const int64_t place : places_of(view))
    elements.push_back(x.elements[static_cast<size_t>(place)]);
  return elements;
}

/// The elements as `outer` blocks of `length` runs along an axis, each of `inner` elements.
struct AroundAxis {
  AroundAxis(const Shape& shape, size_t axis)
      : outer(static_cast<size_t>(hint(product(std::span(shape).first(axis))))),
        length(static_cast<size_t>(hint(shape[axis]))),
        inner(static_cast<size_t>(hint(product(std::span(shape).subspan(axis + 1))))) {}

  /// The position of the element that is like `other`'s element `position`, but at `index`.
  size_t beside(const AroundAxis& other, size_t position, size_t index) const {
    return (position / (other.length * inner) * length + index) * inner + position % inner;
  }

  size_t outer, length, inner;
};

Scalars concatenated(SmallTensors parts, size_t axis) {
  Scalars elements;
  for (size_t block = 0; block < AroundAxis(parts[0].shape, axis).outer; ++block) {
    for (const SmallTensor& part : parts) {
      const AroundAxis around(part.shape, axis);
      const size_t run = around.length * around.inner;
      std::ranges::copy(std::span(part.elements).subspan(block * run, run),
                        std::back_inserter(elements));
    }
  }
  return elements;
}

Scalars reduced(ScalarBuilder& builder, const Node& node, const SmallTensor& x, size_t count) {
  const Axes order = moved_last(x.shape.size(), node.as<attr::Reduce>().axes);
  const Scalars all = viewed(x, permuted(View::row_major(x.shape), order));
  const Prim combine = node.prim == Prim::Sum    ? Prim::Add
                       : node.prim == Prim::Prod ? Prim::Mul
                       : node.prim == Prim::Min  ? Prim::Minimum
                                                 : Prim::Maximum;
  Scalars elements;
  for (size_t i = 0; i < count; ++i) {
    const auto terms = std::span(all).subspan(i * (all.size() / count), all.size() / count);
    elements.push_back(builder.reduce(combine, node.type().dtype, {terms.begin(), terms.end()}));
  }
  return elements;
}

Scalars multiplied(ScalarBuilder& builder, DType dtype, const SmallTensor& a,
                   const SmallTensor& b) {
  const AroundAxis left(a.shape, a.shape.size() - 2), right(b.shape, b.shape.size() - 2);
  Scalars elements;
  std::vector<std::array<StepId, 2>> pairs(left.inner);
  for (size_t row = 0; row < left.outer * left.length; ++row) {
    for (size_t column = 0; column < right.inner; ++column) {
      for (size_t k = 0; k < pairs.size(); ++k) {
        pairs[k] = {a.elements[row * left.inner + k],
                    b.elements[(row / left.length * right.length + k) * right.inner + column]};
      }
      elements.push_back(builder.dot(dtype, pairs));
    }
  }
  return elements;
}

/// A gather or a scatter compares an index with each value that it can have. For a constant index,
/// all that folds away.
Scalars indexed(ScalarBuilder& builder, const Node& node, SmallTensors in) {
  const AroundAxis table(in[0].shape, node.attributes().axis()),
      indices(in[1].shape, node.attributes().axis());
  Scalars elements = node.prim == Prim::Gather ? in[1].elements : in[0].elements;
  for (size_t i = 0; i < in[1].elements.size(); ++i) {
    const StepId index = in[1].elements[i];
    const Number* known = builder.value_of(index);
    const auto first = static_cast<size_t>(known ? to_integer(*known) : 0);
    for (size_t value = first, end = known ? first + 1 : table.length; value < end; ++value) {
      const size_t place = table.beside(indices, i, value);
      const StepId is_it = builder.map(
          Prim::Equal, bool_, {index, builder.constant(int64, static_cast<int64_t>(value))});
      if (node.prim == Prim::Gather) {
        const StepId found = in[0].elements[place];
        elements[i] = value == first ? found : builder.select(is_it, found, elements[i]);
        continue;
      }
      const StepId given = in[2].elements[i];
      const StepId next =
          node.prim == Prim::Scatter ? given : builder.apply(Prim::Add, {elements[place], given});
      elements[place] = builder.select(is_it, next, elements[place]);
    }
  }
  return elements;
}

}  // namespace

Scalars compute_elements(ScalarBuilder& builder, const Node& node, SmallTensors in,
                         const Shape& shape) {
  const Prim prim = node.prim;
  const auto count = static_cast<size_t>(hint(product(shape)));
  if (prim == Prim::Reshape) return in[0].elements;
  if (info(prim).kind == PrimKind::View) {
    const Attributes& attributes = prim == Prim::Expand ? attr::NewShape{shape} : node.attributes();
    return viewed(in[0],
                  apply_view(View::row_major(in[0].shape), prim, attributes).value_or(View()));
  }
  if (prim == Prim::Concat) return concatenated(in, node.attributes().axis());
  if (info(prim).kind == PrimKind::Reduction) return reduced(builder, node, in[0], count);
  if (prim == Prim::Contract) return multiplied(builder, node.type().dtype, in[0], in[1]);
  if (!is_elementwise(prim)) return indexed(builder, node, in);
  Scalars elements;
  for (size_t i = 0; i < count; ++i) {
    SmallVector<StepId, 3> operands;
    for (const SmallTensor& operand : in) operands.push_back(operand.elements[i]);
    elements.push_back(builder.map(prim, node.type().dtype, operands));
  }
  return elements;
}

}  // namespace gradfuse::detail::codegen
