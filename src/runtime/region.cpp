#include "runtime/region.h"

#include "backends/native/native.h"
#include "backends/reference/reference.h"

namespace gradfuse::detail {

const Executable& Region::executable() const {
  return executable_.get([&] { return backend_.compile(graph()); });
}

CodeStats Region::stats() const {
  CodeStats total;
  if (const Executable* executable = executable_.peek()) total = executable->stats();
  derived_.for_each([&](const Derived& derived) {
    if (derived.region) total.include(derived.region->stats());
  });
  return total;
}

const Backend& eager_backend() { return native_backend(); }

const Backend& find_backend(std::string_view name) {
  if (name.empty() || name == "native") return native_backend();
  if (name == "reference") return reference_backend();
  fail<compiler::InvalidBackend>(R"(the backend must be "native" or "reference", but got "{}")",
                                 name);
}

}  // namespace gradfuse::detail
