#include "backends/gpu/passes.h"
#include "backends/gpu/run.h"
#include "core/gpu/placement.h"

// The steps that the CPU steers: loops and branches on tensors too large for a lane, and functions
// that have no kernel.

namespace gradfuse::detail::gpu {

void Run::call(const Frame& frame, const Step& step) {
  Pointers pointers;
  for (const uint32_t place : step.places) pointers.push_back(frame.places[place]);
  Symbols symbols;
  for (const SizeTable::Slot slot : step.sizes) symbols.push_back(frame.sizes[slot]);
  if (step.callee->is_closed()) return call_closed(*step.callee, symbols, pointers);
  const Control& control = *step.callee->control();
  if (control.is_loop()) return iterate(frame, step, symbols, pointers);
  size_t taken = 0;
  if (control.kind == Control::Kind::Sized)
    symbols.push_back(std::max(read<int64_t>(pointers[0]), Control::least_own_size));
  else if (read<uint8_t>(pointers[0]) == 0)
    taken = 1;
  Frame body(*step.bodies[taken], symbols, device_);
  body.outermost = frame.outermost;
  std::ranges::copy(pointers, body.places.begin());
  follow(body);
}

void Run::iterate(const Frame& outer, const Step& step, const Symbols& symbols,
                  const Pointers& pointers) {
  const Control& loop = *step.callee->control();
  Frame body(*step.bodies[0], symbols, device_);
  body.outermost = outer.outermost;
  std::ranges::copy(pointers, body.places.begin());
  const size_t inputs = loop.bodies[0].inputs().size();
  const bool is_while = loop.kind == Control::Kind::While;
  const Substitution sizes(step.callee->graph().symbols, Shape(symbols.begin(), symbols.end()));
  const int64_t length = is_while ? INT64_MAX : hint(sizes(loop.length));
  // A carry that is not updated in place alternates between the loop's output and a spare block.
  const UpdatedInputs updated = updated_inputs(loop);
  std::vector<Block> spare(loop.carries);
  for (size_t i = 0; i < loop.carries; ++i) {
    if (!updated[i]) spare[i] = allocate(device_, body.bytes_at(inputs + i));
  }
  const std::span carries = std::span(body.places).subspan(loop.constants, loop.carries);
  for (int64_t done = 0; done < length && (!is_while || read<uint8_t>(carries[0]) != 0); ++done) {
    const auto slice = static_cast<size_t>(loop.reverse ? length - 1 - done : done);
    for (size_t i = 0; i < pointers.size(); ++i) {
      if (i < inputs ? loop.is_sliced_input(i) : loop.is_sliced_output(i - inputs))
        body.places[i] = pointers[i] + slice * body.bytes_at(i);
      else if (i >= inputs && spare[i - inputs])
        body.places[i] = (length - done) % 2 == 1 ? pointers[i] : spare[i - inputs].get();
    }
    follow(body);
    for (size_t i = 0; i < loop.carries; ++i) carries[i] = body.places[inputs + i];
  }
  for (size_t i = 0; i < loop.carries; ++i) {
    if (carries[i] != pointers[inputs + i])
      gpu_.copy(pointers[inputs + i], carries[i], body.bytes_at(inputs + i));
  }
}

/// The callee gets copies, which it may keep. The library's own functions get them on the CPU.
void Run::call_closed(const Subgraph& callee, const Symbols& symbols, const Pointers& pointers) {
  read_report();
  const bool is_for_cpu = dynamic_cast<const SetApart*>(&callee) ||
                          (callee.control() && callee.host_calls() == HostCalls::None);
  const Substitution sizes(callee.graph().symbols, Shape(symbols.begin(), symbols.end()));
  auto next = pointers.begin();
  Tensors inputs;
  for (const TensorType& type : input_types(callee.graph())) {
    const Shape shape = sizes(type.shape);
    const Tensor view =
        make_borrowed({type.dtype, shape}, *next++, row_major_strides(shape), {.device = device_});
    inputs.push_back(copied_to(view, is_for_cpu ? Device() : device_));
  }
  const DeviceScope none((Device()));
  for (const Tensor& result : callee.run(inputs, symbols)) {
    const Tensor own = placed(result.is_contiguous() ? result : as_contiguous(result), device_);
    gpu_.copy(*next++, state_of(own).elements.data,
              static_cast<size_t>(hint(own.numel())) * itemsize(own.dtype()));
  }
}

}  // namespace gradfuse::detail::gpu
