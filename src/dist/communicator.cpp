#include <fmt/core.h>
#include <gradfuse/custom_derivatives.h>
#include <gradfuse/marks.h>
#include <gradfuse/ops/assembly.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/factories.h>
#include <gradfuse/ops/shape.h>
#include <gradfuse/training/dist.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>

#include "platform/threads.h"

namespace gradfuse::detail {

class Communicator::State {
 public:
  /// What the ranks are to do together, which they compare first.
  struct Call {
    std::string name;
    int64_t digest;
    /// Unset for a sum.
    std::optional<int> root = {};
  };

  explicit State(Transport given) : transport(std::move(given)) {}

  Tensor exchange(const Call& call, const Tensor& x) {
    if (!transport.serves_this_thread()) {
      throw Error(fmt::format(
          "{}: MPI was started at a threading level below MPI_THREAD_SERIALIZED, so only the "
          "thread that started it may communicate",
          call.name));
    }
    const std::lock_guard turn(mutex_);
    agree_on(call);
    const size_t bytes = static_cast<size_t>(x.numel().specialize()) * itemsize(x.dtype());
    const auto memory = std::make_shared_for_overwrite<int64_t[]>(bytes / sizeof(int64_t) + 1);
    copy_elements(x, x.dtype(), memory.get(), {});
    constexpr size_t most_bytes = size_t{1} << 30;  // MPI counts with an int.
    for (size_t done = 0; done < bytes; done += most_bytes) {
      const std::span part(reinterpret_cast<std::byte*>(memory.get()) + done,
                           std::min(most_bytes, bytes - done));
      call.root ? transport.broadcast(part, *call.root) : transport.sum(part, x.dtype());
    }
    return borrow(memory.get(), x.dtype(), x.shape(), {.owner = memory}, {});
  }

  void leave() {
    const std::lock_guard turn(mutex_);
    if (!ended_ && connected_) gather(leaving);
    if (!ended_ && !connected_ && transport.size > 1) transport.announce_end();
    ended_ = "this rank has left";
  }

  const Transport transport;

 private:
  static constexpr int64_t leaving = -1;

  std::vector<int64_t> gather(int64_t own) const {
    std::vector<int64_t> all(static_cast<size_t>(transport.size));
    all[static_cast<size_t>(transport.rank)] = own;
    transport.sum(std::as_writable_bytes(std::span(all)), int64);
    return all;
  }

  /// It waits for all ranks, unless one has ended. Only a first message does this, so that asking
  /// for the rank or the size needs no other rank.
  void connect() {
    using namespace std::chrono_literals;
    for (int turn = 1; !connected_ && !ended_; ++turn) {
      connected_ = transport.connect();
      if (connected_) return;
      detail::sleep_for(1ms);
      if (const std::optional<int> gone = turn % 500 == 0 ? transport.find_ended() : std::nullopt)
        ended_ = fmt::format("rank {} has ended", *gone);
    }
  }

  void agree_on(const Call& call) {
    connect();
    const std::vector<int64_t> all = ended_ ? std::vector<int64_t>() : gather(call.digest);
    if (const auto gone = std::ranges::find(all, leaving); gone != all.end())
      ended_ = fmt::format("rank {} has ended", gone - all.begin());
    if (ended_) throw Error(fmt::format("{}: needs all ranks, but {}", call.name, *ended_));
    const auto other =
        std::ranges::find_if(all, [&](int64_t digest) { return digest != call.digest; });
    if (other == all.end()) return;
    throw ShapeError(
        fmt::format("{}: all ranks must make this call on trees with the same paths, shapes and "
                    "dtypes, but rank {} differs from rank {}",
                    call.name, other - all.begin(), transport.rank));
  }

  /// MPI takes one thread at a time. `fork` must not wait for other ranks, so this is a plain lock.
  std::mutex mutex_;
  bool connected_ = false;
  std::optional<std::string> ended_;
};

namespace {

using Shared = std::shared_ptr<Communicator::State>;
using Call = Communicator::State::Call;

/// FNV-1a, which is the same in every process, and not negative.
int64_t digest_of(std::string_view text) {
  uint64_t digest = 0xcbf29ce484222325;
  for (const char c : text) digest = (digest ^ static_cast<uint8_t>(c)) * 0x100000001b3;
  return static_cast<int64_t>(digest >> 1U);
}

Call describe(std::string name, const NamedTree& tree, int setting) {
  std::string text = fmt::format("{} {}", name, setting);
  for (size_t i = 0; i < tree.flat.leaves.size(); ++i) {
    const Tensor value = tree.flat.leaves[i].value();
    text += fmt::format("\n{} {}", tree.description.leaf_paths[i], to_string(value.dtype()));
    for (const Dim& size : value.shape()) text += fmt::format(" {}", size.specialize());
  }
  return {std::move(name), digest_of(text)};
}

Tensor same_type(const Tensor& x) { return x; }

/// It is an effect, so every rank takes part even if it has no use for the result.
Tensor exchanged(const Shared& state, const Call& call, const Tensor& x) {
  return compiler::disable([=](const Tensor& own) { return state->exchange(call, own); },
                           {.reason = call.name}, &same_type)(detach(x));
}

/// `total`, with the gradient of the sum of `x` over the ranks: the sum of its own.
Tensor as_sum_of(const Shared& state, const Call& call, const Tensor& x, const Tensor& total) {
  const auto backward = [&](std::tuple<>, const Tensor& gradient) {
    const Call own{"the gradient of all_reduce", digest_of(std::to_string(call.digest))};
    const Tensor sum =
        compiler::allow_in_graph([=](const Tensor& part) { return state->exchange(own, part); },
                                 &same_type)(detach(gradient));
    return std::tuple(as_sum_of(state, own, gradient, sum), zeros_like(gradient));
  };
  return custom_vjp(
      [](const Tensor&, const Tensor& result) { return result; },
      [](const Tensor&, const Tensor& result) { return std::pair(result, std::tuple()); },
      backward)(x, total);
}

/// Sends the leaves that travel in one dtype as one vector.
tree::Flat by_buckets(tree::Flat flat, FunctionRef<DType(DType)> carrier,
                      FunctionRef<Tensor(const Tensor&)> send) {
  std::map<DType, std::vector<size_t>> buckets;
  for (size_t i = 0; i < flat.leaves.size(); ++i) {
    flat.leaves[i] = flat.leaves[i].value();
    buckets[carrier(flat.leaves[i].value().dtype())].push_back(i);
  }
  // Ranks with nothing to send still have to agree on that.
  if (buckets.empty()) send(zeros(0));
  for (const auto& [dtype, positions] : buckets) {
    std::vector<Tensor> parts;
    for (const size_t i : positions) parts.push_back(flatten(flat.leaves[i].value()).to(dtype));
    const Tensor all = send(concat(parts));
    Dim start = 0;
    for (const size_t i : positions) {
      const Tensor before = flat.leaves[i].value();
      flat.leaves[i] =
          reshape(narrow(all, 0, start, before.numel()), before.shape()).to(before.dtype());
      start += before.numel();
    }
  }
  return flat;
}

}  // namespace

Communicator::Communicator(Transport transport)
    : state_(std::make_shared<State>(std::move(transport))) {}

int Communicator::rank() const { return state_->transport.rank; }
int Communicator::size() const { return state_->transport.size; }
void Communicator::leave() const { state_->leave(); }

tree::Flat Communicator::all_reduce(const NamedTree& tree,
                                    const dist::ReduceOptions& options) const {
  const bool averages = options.op == dist::ReduceOp::Mean;
  const auto carrier = [&](DType dtype) {
    if (is_floating_point(dtype)) return promote_types(dtype, float32);
    if (is_complex(dtype))
      throw DTypeError(fmt::format(
          "all_reduce: needs real numbers, but got {}. Pass its view_as_real", to_string(dtype)));
    if (averages || dtype == bool_)
      throw DTypeError(fmt::format("all_reduce: needs {}numbers, but got {}",
                                   averages ? "floating-point " : "", to_string(dtype)));
    return DType(int64);
  };
  const Call call = describe("all_reduce", tree, averages ? 1 : 0);
  return by_buckets(tree.flat, carrier, [&](const Tensor& x) {
    Tensor total = exchanged(state_, call, x);
    if (is_floating_point(x.dtype())) total = as_sum_of(state_, call, x, total);
    return averages ? total / size() : total;
  });
}

tree::Flat Communicator::broadcast(const NamedTree& tree, int root) const {
  if (root < 0 || root >= size())
    throw IndexError(
        fmt::format("broadcast: the root must be in [0, {}), but got {}", size(), root));
  Call call = describe("broadcast", tree, root);
  call.root = root;
  tree::Flat found = by_buckets(
      tree.flat, [](DType dtype) { return dtype; },
      [&](const Tensor& x) { return exchanged(state_, call, x); });
  std::vector<std::pair<Variable, Tensor>> updates;
  for (size_t i = 0; i < found.leaves.size(); ++i) {
    if (const Variable* variable = tree.flat.leaves[i].variable())
      updates.emplace_back(*variable, found.leaves[i].value());
  }
  assign_at_once(updates);
  return found;
}

}  // namespace gradfuse::detail
