#include "runtime/draws.h"

#include <gradfuse/ops/factories.h>

#include <atomic>
#include <unordered_map>

#include "platform/mutex.h"
#include "runtime/capture/capture.h"
#include "runtime/dispatch/operation.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {
namespace detail {

struct GeneratorState {
  std::atomic<uint64_t> seed;
  std::atomic<int64_t> draws = 0;
  /// The id of the capture during which the generator was made, or 0. Each call of that function
  /// would make the generator anew, so its draws are constants in that graph.
  uint64_t made_in = 0;
  /// Whether a capture nested in that one has drawn from it. The inner capture's feeds then keep
  /// the generator alive, which must not be mistaken for the user keeping it.
  bool lent = false;
  uint64_t id = fresh_id();
};

namespace {

/// The generators that have been flattened in a tree, by id. A tree stores only the id, and finds
/// the generator here when it is rebuilt.
struct Listed {
  std::mutex mutex;
  std::unordered_map<uint64_t, std::weak_ptr<GeneratorState>> states;
  size_t next_sweep = 64;
};

constinit Lazy<Listed> listed;

void refuse_capture(const GeneratorState& state, const char* name) {
  if (current_capture() && current_capture_id() != state.made_in) {
    fail<compiler::GraphCaptureError>(
        "{} cannot be captured, since a graph takes all its draws when it starts. Call it outside",
        name);
  }
}

std::pair<Tensor, Tensor> as_tensors(std::pair<int64_t, int64_t> draw) {
  return {constant({int64}, draw.first), constant({int64}, draw.second)};
}

}  // namespace

uint64_t id_of(const Generator& generator) { return Access::state(generator)->id; }

uint64_t listed_id(const Generator& generator) {
  Listed& all = listed.get();
  const Lock lock(all.mutex);
  if (all.states.size() >= all.next_sweep) {
    std::erase_if(all.states, [](const auto& entry) { return entry.second.expired(); });
    all.next_sweep = 2 * all.states.size() + 64;
  }
  all.states.try_emplace(id_of(generator), Access::state(generator));
  return id_of(generator);
}

Generator generator_with(uint64_t id) {
  Generator generator;
  Listed& all = listed.get();
  const Lock lock(all.mutex);
  const auto found = all.states.find(id);
  Access::state(generator) = found == all.states.end() ? nullptr : found->second.lock();
  if (!Access::state(generator)) fail("a tree cannot be rebuilt once its generator is gone");
  return generator;
}

RepeatedDraws::RepeatedDraws(const OpAttributes& attributes) {
  const auto find = [&](const char* name) {
    const auto found = attributes.find(name);
    return found == attributes.end() ? nullptr : std::get_if<int64_t>(&found->second);
  };
  if (const int64_t *seed = find("seed"), *draw = find("draw"); seed && draw)
    next_ = {*seed, *draw};
}

std::pair<int64_t, int64_t> RepeatedDraws::take(int64_t count) {
  if (!next_)
    fail<AutodiffError>(
        "needs the attributes seed and draw to repeat its random numbers. A trace has them, unless "
        "it was made under capture");
  return {next_->first, std::exchange(next_->second, next_->second + count)};
}

std::pair<Tensor, Tensor> reserve_draws(const Generator& generator, int64_t count) {
  Capture* capture = current_capture();
  if (capture) capture->note_effect();
  if (RepeatedDraws* repeated = thread_state.repeated_draws)
    return as_tensors(repeated->take(count));
  GeneratorState& state = *Access::state(generator);
  if (capture && capture->id() != state.made_in) {
    if (state.made_in != 0 && is_open(state.made_in)) {
      capture->limit_to(state.made_in);
      state.lent = true;
    }
    return capture->reserve_draws(generator, count);
  }
  if (capture && !state.lent) capture->note_own_generator(Access::state(generator));
  if (!capture && count > 0) UseScope::note(Use::Draw, state.id);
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
  refuse_capture(*state_, "manual_seed");
  state_->seed = seed;
  state_->draws = 0;
}

uint64_t Generator::initial_seed() const { return state_->seed; }

Tensor Generator::get_state() const {
  refuse_capture(*state_, "get_state");
  return tensor<int64_t>({static_cast<int64_t>(state_->seed.load()), state_->draws.load()});
}

void Generator::set_state(const Operand& state) const {
  const OpScope op("set_state", Access::state(state).where);
  const Tensor value = state.tensor();
  if (value.dtype() != int64 || value.shape() != Shape(2))
    fail("needs a seed and a count of draws as int64[2], but got {}", type_of(value));
  refuse_capture(*state_, "set_state");
  const std::vector<int64_t> numbers = value.to_vector<int64_t>();
  if (numbers[1] < 0) fail("the count of draws must not be negative, but got {}", numbers[1]);
  state_->seed = static_cast<uint64_t>(numbers[0]);
  state_->draws = numbers[1];
}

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
