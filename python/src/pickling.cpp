// Pickling and copying. `_pickling.py` has the functions that pickles name.

#include <nanobind/stl/map.h>

#include "core/tensor_state.h"
#include "exchange.h"
#include "ops/catalog/options.h"

namespace gradfuse::python {
namespace {

nb::object pickling(const char* name) {
  return nb::module_::import_("gradfuse._pickling").attr(name);
}

nb::tuple reduce_tensor(const Tensor& x) {
  const Tensor dense = detail::as_contiguous(implicitly_read("pickle", {&x}, "pickling it"));
  const std::string_view bytes = detail::bytes_in(dense);
  const nb::bytes data(bytes.data(), bytes.size());
  const nb::object dtype = nb::cast(x.dtype()).attr("name");
  return nb::make_tuple(pickling("tensor"),
                        x.device().is_cuda()
                            ? nb::make_tuple(data, dtype, dense.shape(), x.device())
                            : nb::make_tuple(data, dtype, dense.shape()));
}

Tensor tensor_from_bytes(const nb::bytes& bytes, DType dtype, const Shape& shape) {
  detail::check_shape(shape);
  const auto wanted = static_cast<size_t>(detail::product(shape).specialize()) * itemsize(dtype);
  if (bytes.size() != wanted)
    detail::fail<FormatError>("a pickled tensor needs {} bytes, but has {}", wanted, bytes.size());
  return detail::filled(dtype, shape, [&](std::byte* out) {
    std::copy_n(static_cast<const std::byte*>(bytes.data()), wanted, out);
  });
}

template <class T>
concept Record = detail::HasFields<T>;

/// A struct becomes a dict of its fields.
template <class T>
nb::object to_plain(const T& value) {
  if constexpr (Record<T>) {
    nb::dict fields;
    std::string_view names = T::gradfuse_field_names();
    const auto add = [&](const auto& field) {
      fields[std::string(detail::take_name(names)).c_str()] = to_plain(field);
    };
    std::apply([&](const auto&... field) { (add(field), ...); }, value.gradfuse_fields());
    return fields;
  } else if constexpr (std::same_as<T, std::vector<detail::OptimizerGroup>>) {
    nb::list groups;
    for (const detail::OptimizerGroup& group : value) groups.append(to_plain(group));
    return groups;
  } else if constexpr (std::is_enum_v<T>) {
    return nb::int_(static_cast<int>(value));
  } else {
    return nb::cast(T(value));
  }
}

template <class T>
T from_plain(nb::handle plain) {
  if constexpr (Record<T>) {
    std::string_view names = T::gradfuse_field_names();
    const auto next = [&] {
      return nb::object(plain[std::string(detail::take_name(names)).c_str()]);
    };
    return [&]<class... Field>(std::tuple<const Field&...>*) {
      if constexpr (std::is_aggregate_v<T>)
        return T{from_plain<Field>(next())...};
      else
        return T{FromFields(), from_plain<Field>(next())...};
    }(static_cast<decltype(std::declval<const T&>().gradfuse_fields())*>(nullptr));
  } else if constexpr (std::same_as<T, std::vector<detail::OptimizerGroup>>) {
    T groups;
    for (const nb::handle group : plain)
      groups.push_back(from_plain<detail::OptimizerGroup>(group));
    return groups;
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<T>(nb::cast<int>(plain));
  } else {
    return nb::cast<T>(plain);
  }
}

template <class T>
nb::class_<T> bound_class() {
  return nb::borrow<nb::class_<T>>(nb::type<T>());
}

template <class T>
void pickle_by_fields() {
  bound_class<T>()
      .def("__reduce__",
           [](nb::handle_t<T> self) {
             return nb::make_tuple(nb::module_::import_("copyreg").attr("__newobj__"),
                                   nb::make_tuple(self.type()), to_plain(*nb::inst_ptr<T>(self)));
           })
      .def("__setstate__", [](T* self, nb::handle fields) { new (self) T(from_plain<T>(fields)); });
}

/// Several Python objects may share one state, and their copies must too.
template <class T>
void pickle_by_identity(uint64_t (*id_of)(const T&)) {
  bound_class<T>()
      .def("__reduce__",
           [id_of](nb::handle_t<T> self) {
             return pickling("reduce_shared")(self, id_of(*nb::inst_ptr<T>(self)));
           })
      .def("__copy__", [](const T& self) { return T(self); });
}

}  // namespace

void bind_pickling(nb::module_& module, TensorClasses& classes) {
  module.def("_tensor_from_bytes", &tensor_from_bytes);
  classes.tensor.def("__reduce__", &reduce_tensor);
  classes.tensor.def("__copy__", [](const Tensor& self) { return Tensor(self); });
  // Only borrowed memory can change, so nothing else needs copying.
  classes.tensor.def("__deepcopy__",
                     [](const Tensor& self, nb::handle) { return detail::unborrowed(self); });
  pickle_by_identity<Variable>([](const Variable& variable) { return variable.id(); });
  pickle_by_identity<Generator>(detail::listed_id);
  pickle_by_fields<optim::SGD>();
  pickle_by_fields<optim::Adam>();
  pickle_by_fields<optim::AdamW>();
  pickle_by_fields<optim::RMSprop>();
  pickle_by_fields<optim::Adagrad>();
  pickle_by_fields<optim::LBFGS>();
  pickle_by_fields<optim::Schedule>();
}

}  // namespace gradfuse::python
