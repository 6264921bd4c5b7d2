#include "core/gpu/placement.h"
#include "runtime/capture/capture.h"
#include "runtime/dispatch/apply.h"

namespace gradfuse {

using namespace detail;

Tensor Tensor::to(Device device, Location where) const {
  const OpScope op("to", where);
  if (is_tracer(*this) && current_capture()) current_capture()->require_device(device);
  // Copying from a GPU takes all the memory that a view spans, so one with gaps is packed first.
  const bool packs = !current_capture() && this->device().is_cuda() && this->device() != device;
  const Tensor source = packs ? apply(Prim::Contiguous, {*this}) : *this;
  // The copy has the same id, so tapes take the new tensor for an alias of this one.
  return apply(Prim::Alias, {placed(source, device)});
}

}  // namespace gradfuse
