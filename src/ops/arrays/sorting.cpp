#include <gradfuse/ops/indexing.h>
#include <gradfuse/ops/shape.h>
#include <gradfuse/ops/sorting.h>

#include "ops/catalog/operation.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {

using namespace detail;

Tensor argsort(const Operand& x, int64_t dim, const SortOptions& options) {
  return operation("argsort", {x, dim, options}, [&] {
    const Tensor value = x.tensor();
    require_not_complex(value);
    const Tensor rows = transpose(with_an_axis(value), dim, -1);
    const Tensor order =
        apply(Prim::ArgSort, {cast(rows, rows.dtype() == bool_ ? uint8 : rows.dtype())},
              attr::Sort{options.descending});
    return with_shape(transpose(order, dim, -1), value.shape());
  });
}

Sorted sort(const Operand& x, int64_t dim, const SortOptions& options) {
  return operation<Sorted>("sort", {x, dim, options}, [&]() -> Sorted {
    const Tensor indices = argsort(x, dim, options);
    return {gather(x, dim, indices), indices};
  });
}

Sorted topk(const Operand& x, const Dim& k, int64_t dim, const TopkOptions& options) {
  return operation<Sorted>("topk", {x, k, dim, options}, [&]() -> Sorted {
    const Tensor value = x.tensor();
    const Dim size = with_an_axis(value).size(dim);
    if (k < 0 || k > size) fail<IndexError>("k must be in [0, {}], but got {}", size, k);
    const Tensor order = argsort(transpose(value, dim, -1), -1, {.descending = options.largest});
    const Tensor indices = value.dim() == 0 ? order : transpose(narrow(order, -1, 0, k), dim, -1);
    return {gather(value, dim, indices), indices};
  });
}

}  // namespace gradfuse
