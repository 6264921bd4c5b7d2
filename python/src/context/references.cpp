#include "context/references.h"

namespace gradfuse::python {

Shared References::share(nb::handle object) const {
  const auto place = objects_->insert(objects_->end(), nb::borrow(object));
  return {&*place, [objects = objects_, place](const nb::object*) {
            if (!nb::is_alive()) {
              place->release();
              return;
            }
            const nb::gil_scoped_acquire locked;
            // Freeing it may run any code, so that waits until the list is whole.
            const nb::object dropped = std::move(*place);
            objects->erase(place);
          }};
}

void References::adopt(tree::Structure& structure) const {
  for (std::shared_ptr<const void>& keeper : detail::Access::keepers(structure))
    keeper = share(*static_cast<const nb::object*>(keeper.get()));
}

int References::traverse(visitproc visit, void* arg) const {
  for (const nb::object& object : *objects_) Py_VISIT(object.ptr());
  return 0;
}

}  // namespace gradfuse::python
