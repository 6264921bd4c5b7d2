#include "core/diagnostics.h"
#include "trees.h"

namespace gradfuse::python {
namespace {

std::pair<Tensor, AnyObject> differentiate(const nb::callable& function, nb::handle inputs) {
  const Tree tree{nb::borrow(inputs)};
  const auto write = [&](detail::TreeWriter& writer) {
    detail::TreeNode<Tree>::write(writer, tree);
  };
  const auto body = [&](const tree::Flat& flat) {
    const nb::gil_scoped_acquire locked;
    const nb::object result = function(read_tree(flat));
    AnyOperand value;
    if (!nb::try_cast(result, value)) {
      detail::fail<AutodiffError>(
          "grad: the function must return a floating-point scalar, but returned a {}",
          nb::inst_name(result).c_str());
    }
    return Operand(value).tensor();
  };
  auto [value, gradient] = released([&] { return detail::differentiate(write, body, nowhere); });
  return {std::move(value), read_tree(gradient)};
}

}  // namespace

void bind_transforms(nb::module_& module) { module.def("_differentiate", &differentiate); }

}  // namespace gradfuse::python
