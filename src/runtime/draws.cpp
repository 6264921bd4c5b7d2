#include "runtime/draws.h"

#include <atomic>

#include "runtime/capture.h"
#include "runtime/operation.h"
#include "runtime/values.h"

namespace gradfuse {
namespace detail {

struct GeneratorState {
  std::atomic<uint64_t> seed;
  std::atomic<int64_t> draws = 0;
  /// The capture during which it was made, or 0. Each call of that one would make it anew, so its
  /// draws are constants there.
  uint64_t made_in = 0;
  /// Whether a capture inside that one has kept it.
  bool lent = false;
  uint64_t id = fresh_id();
};

namespace {

constinit thread_local RepeatedDraws* repeated = nullptr;

std::pair<Tensor, Tensor> as_tensors(std::pair<int64_t, int64_t> draw) {
  return {constant({int64}, draw.first), constant({int64}, draw.second)};
}

}  // namespace

uint64_t id_of(const Generator& generator) { return Access::state(generator)->id; }

RepeatedDraws::RepeatedDraws(const OpAttributes& attributes)
    : before_(std::exchange(repeated, this)) {
  const auto find = [&](const char* name) {
    const auto found = attributes.find(name);
    return found == attributes.end() ? nullptr : std::get_if<int64_t>(&found->second);
  };
  if (const int64_t *seed = find("seed"), *draw = find("draw"); seed && draw)
    next_ = {*seed, *draw};
}

RepeatedDraws::~RepeatedDraws() { repeated = before_; }

std::pair<int64_t, int64_t> RepeatedDraws::take(int64_t count) {
  if (!next_)
    fail<AutodiffError>(
        "needs the attributes seed and draw to repeat its random numbers. A trace has them, unless "
        "it was made under capture");
  return {next_->first, std::exchange(next_->second, next_->second + count)};
}

std::pair<Tensor, Tensor> reserve_draws(const Generator& generator, int64_t count) {
  if (repeated) return as_tensors(repeated->take(count));
  GeneratorState& state = *Access::state(generator);
  Capture* capture = current_capture();
  if (capture && capture->id() != state.made_in) {
    if (state.made_in != 0 && is_open(state.made_in)) {
      capture->limit_to(state.made_in);
      state.lent = true;
    }
    return capture->reserve_draws(generator, count);
  }
  if (capture && !state.lent) capture->note_own_generator(Access::state(generator));
  if (!capture && count > 0) Enclosure::note(Use::Draw, state.id);
  const std::pair<int64_t, int64_t> first(static_cast<int64_t>(state.seed.load()),
                                          state.draws.fetch_add(count));
  if (OpTrace* trace = open_trace())
    trace->attributes.insert({{"seed", first.first}, {"draw", first.second}});
  return as_tensors(first);
}

}  // namespace detail

using namespace detail;

Generator::Generator(uint64_t seed) : state_(std::make_shared<GeneratorState>()) {
  state_->seed = seed;
  state_->made_in = current_capture_id();
}

void Generator::manual_seed(uint64_t seed) const {
  if (current_capture() && current_capture_id() != state_->made_in) {
    fail<compiler::GraphCaptureError>(
        "manual_seed cannot be captured, since a compiled function's body runs only once. Seed the "
        "generator before the call");
  }
  state_->seed = seed;
  state_->draws = 0;
}

uint64_t Generator::initial_seed() const { return state_->seed; }

const Generator& default_generator() {
  static constinit Lazy<Generator> generator;
  return generator.get([] {
    Generator made;
    Access::state(made)->made_in = 0;
    return made;
  });
}

void manual_seed(uint64_t seed) { default_generator().manual_seed(seed); }

}  // namespace gradfuse
