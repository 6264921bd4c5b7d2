#include <gradfuse/detail/function_ref.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/linear.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "ops/catalog/operation.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {

using namespace detail;

namespace {

/// One character for each axis. The axes that an ellipsis covers get the codes 1, 2, ... from the
/// last one back. Those are below any letter, and they line up between operands as broadcasting
/// requires.
using Labels = std::string;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels those_of(Labels labels, const auto& wanted) {
  std::erase_if(labels, [&](char label) { return !wanted(label); });
  return labels;
}

bool is_letter(char label) { return label >= 'A'; }

struct Term {
  Tensor value;
  Labels labels;

  int64_t axis(char label) const { return static_cast<int64_t>(labels.find(label)); }

  Shape sizes(const Labels& some) const {
    Shape shape;
    for (const char label : some) shape.push_back(value.size(axis(label)));
    return shape;
  }

  Tensor arranged(const Labels& order) const {
    Axes axes;
    for (const char label : order) axes.push_back(axis(label));
    return permute(value, axes);
  }

  /// Sums over the axes that are not among `kept`.
  void keep(const Labels& kept) {
    Axes axes;
    for (const char label : labels) {
      if (!has(kept, label)) axes.push_back(axis(label));
    }
    if (!axes.empty()) value = sum(value, axes);
    labels = those_of(labels, [&](char label) { return has(kept, label); });
  }
};

/// `unnamed` gives the number of axes that an ellipsis stands for, from the number of letters.
Labels parse(std::string text, FunctionRef<int64_t(int64_t)> unnamed) {
  const size_t dots = text.find("...");
  if (dots != Labels::npos) text.erase(dots, 3);
  for (const char letter : text) {
    if ((letter < 'a' || letter > 'z') && (letter < 'A' || letter > 'Z')) {
      fail("subscripts must be letters or one ellipsis, but got \"{}\"", text);
    }
  }
  const int64_t count = dots == Labels::npos ? 0 : unnamed(std::ssize(text));
  for (int64_t number = 1; number <= count; ++number)
    text.insert(dots, 1, static_cast<char>(number));
  return text;
}

/// An operand, with its diagonal taken wherever a letter repeats.
Term read_term(const std::string& text, const Tensor& operand) {
  Term term{operand, parse(text, [&](int64_t letters) { return operand.dim() - letters; })};
  if (std::ssize(term.labels) != operand.dim()) {
    fail<ShapeError>("\"{}\" needs an operand with one axis for each letter, but got {}", text,
                     type_of(operand));
  }
  for (const char label : Labels(term.labels)) {
    const size_t last = term.labels.rfind(label);
    const int64_t first = term.axis(label);
    if (last == static_cast<size_t>(first)) continue;
    if (term.value.size(first) != term.value.shape()[last]) {
      fail<ShapeError>("\"{}\" needs equal sizes for {}, but got {}", text, label,
                       type_of(operand));
    }
    term.value = diagonal(term.value, 0, first, static_cast<int64_t>(last));
    term.labels.erase(last, 1).erase(static_cast<size_t>(first), 1).push_back(label);
  }
  return term;
}

/// Handles broadcasting: where one operand has size 1 for a label and another is longer, the first
/// loses that axis. Raises if sizes differ in any other way.
void drop_broadcast_axes(std::vector<Term>& terms) {
  std::map<char, Dim> sizes;
  for (const Term& term : terms) {
    for (const char label : term.labels) {
      const Dim size = term.value.size(term.axis(label));
      Dim& known = sizes.try_emplace(label, size).first->second;
      if (is_one(known)) known = size;
      if (is_one(size) || size == known) continue;
      fail<ShapeError>("the sizes for {} must broadcast, but got {} and {}",
                       is_letter(label) ? Labels(1, label) : "the ellipsis", known, size);
    }
  }
  for (Term& term : terms) {
    term.labels = those_of(term.labels, [&](char label) {
      return !is_one(term.value.size(term.axis(label))) || is_one(sizes[label]);
    });
    Shape shape;
    for (const char label : term.labels) shape.push_back(sizes[label]);
    term.value = with_shape(term.value, shape);
  }
}

/// `all` has the labels of every operand. With no arrow, the letters that appear once are the
/// result's.
Labels result_labels(const std::string& equation, size_t arrow, const Labels& all) {
  int64_t unnamed = 0;
  for (const char label : all) unnamed = std::max<int64_t>(unnamed, is_letter(label) ? 0 : label);
  Labels once = those_of(all, [&](char label) {
    return is_letter(label) && std::ranges::count(equation, label) == 1;
  });
  std::ranges::sort(once);
  Labels labels = parse(arrow == Labels::npos ? "..." + once : equation.substr(arrow + 2),
                        [&](int64_t) { return unnamed; });
  for (const char label : labels) {
    if (!has(all, label) || std::ranges::count(labels, label) > 1) {
      fail("each letter of the result must be an operand's, and appear once, but got {}", label);
    }
  }
  return labels;
}

Term multiply(Term a, Term b, const Labels& needed) {
  a.keep(needed + b.labels);
  b.keep(needed + a.labels);
  const Labels shared = those_of(a.labels, [&](char label) { return has(b.labels, label); });
  const Labels batch = those_of(shared, [&](char label) { return has(needed, label); });
  const Labels inner = those_of(shared, [&](char label) { return !has(needed, label); });
  const Labels rows = those_of(a.labels, [&](char label) { return !has(shared, label); });
  const Labels columns = those_of(b.labels, [&](char label) { return !has(shared, label); });

  const DType dtype = promote_types(a.value.dtype(), b.value.dtype());
  const auto matrices = [&](const Term& term, const Labels& first, const Labels& second) {
    return with_shape(
        cast(term.arranged(batch + first + second), dtype),
        {product(term.sizes(batch)), product(term.sizes(first)), product(term.sizes(second))});
  };
  const Tensor left = matrices(a, rows, inner);
  const Tensor right = matrices(b, inner, columns);
  Shape shape = a.sizes(batch + rows);
  for (const Dim& size : b.sizes(columns)) shape.push_back(size);
  check_shape(concrete(shape));
  return {with_shape(inner.empty() ? left * right : matmul(left, right), shape),
          batch + rows + columns};
}

/// The labels that are still needed once the terms `first` and `second` have been multiplied.
Labels needed_after(const std::vector<Term>& terms, size_t first, size_t second, Labels wanted) {
  for (size_t i = 0; i < terms.size(); ++i) {
    if (i != first && i != second) wanted += terms[i].labels;
  }
  return wanted;
}

/// The two terms to multiply next: those whose product adds the fewest elements to what the terms
/// hold. Of equal pairs, it takes the first.
std::pair<size_t, size_t> cheapest_pair(const std::vector<Term>& terms, const Labels& wanted) {
  const auto count = [](const Term& term, const auto& counts) {
    double elements = 1;
    for (const Dim& size : term.sizes(those_of(term.labels, counts)))
      elements *= double(hint(size));
    return elements;
  };
  const auto all = [](char) { return true; };
  std::pair<size_t, size_t> best = {0, 1};
  double least = HUGE_VAL;
  for (size_t second = 1; second < terms.size(); ++second) {
    for (size_t first = 0; first < second; ++first) {
      const Labels needed = needed_after(terms, first, second, wanted);
      const Term& a = terms[first];
      const Term& b = terms[second];
      const double growth =
          count(a, [&](char label) { return has(needed, label); }) *
              count(b, [&](char label) { return has(needed, label) && !has(a.labels, label); }) -
          count(a, all) - count(b, all);
      if (growth < least) std::tie(least, best) = std::pair(growth, std::pair(first, second));
    }
  }
  return best;
}

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands, Location where) {
  return operation("einsum", {where, equation, operands}, [&] {
    std::string text(equation);
    std::erase(text, ' ');
    const size_t arrow = text.find("->");
    const std::string inputs = text.substr(0, arrow) + ',';
    if (std::ranges::count(inputs, ',') != std::ssize(operands)) {
      fail<ShapeError>("\"{}\" needs {} operands, but got {}", equation,
                       std::ranges::count(inputs, ','), operands.size());
    }
    std::vector<Term> terms;
    Labels all;
    for (size_t start = 0; start < inputs.size(); start = inputs.find(',', start) + 1) {
      terms.push_back(
          read_term(inputs.substr(start, inputs.find(',', start) - start), operands[terms.size()]));
      all += terms.back().labels;
    }
    const Labels wanted = result_labels(text, arrow, all);
    drop_broadcast_axes(terms);

    while (terms.size() > 1) {
      const auto [first, second] = cheapest_pair(terms, wanted);
      terms[first] =
          multiply(terms[first], terms[second], needed_after(terms, first, second, wanted));
      terms.erase(terms.begin() + static_cast<ptrdiff_t>(second));
    }
    terms[0].keep(wanted);
    return terms[0].arranged(wanted);
  });
}

}  // namespace gradfuse
