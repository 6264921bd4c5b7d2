#pragma once

#include "bindings.h"

/// Values on their way into and out of Python. These need the GIL.
namespace gradfuse::python {

/// The tensor of a `Tensor`, or the value of a `Variable`.
std::optional<Tensor> tensor_of(nb::handle object);

/// A copy of a number, of nested lists, or of anything that NumPy can make an array of.
Tensor make_tensor(nb::handle data, std::optional<DType> dtype);

/// A tensor over the memory of an array that DLPack or the buffer protocol can share as it is.
std::optional<Tensor> try_to_borrow(nb::handle source);

/// The value of `x`, for a conversion that Python or another library makes without the user's
/// asking. It raises if that is being differentiated.
Tensor implicitly_read(const char* operation, const AnyOperand& x, const char* conversion);

/// A read-only NumPy array that shares the memory.
nb::object to_numpy(const Tensor& tensor);

/// The other overload of an operator's method, for which the second operand is an array.
template <class Self = AnyOperand, class Method>
auto with_array(Method method) {
  return [method](const Self& self, ForeignArray array) {
    const Tensor other = make_tensor(array.object, std::nullopt);
    return method(self, AnyOperand{&other});
  };
}

}  // namespace gradfuse::python
