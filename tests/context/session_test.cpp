#include <malloc.h>

#include <random>

#include "support/support.h"

namespace {

using gf::NatRef;
using gf::Session;
using gf::TensorRef;
using Kind = gf::HandleError::Kind;

TEST(Session, AppliesFunctionsAndDifferentiatesThem) {
  const Variable w(floats({1, 2}));
  Session session;
  const TensorRef x = session.input(floats({3, 4}));
  const TensorRef weights = session.use(w);
  const NatRef index = session.input_nat(0);
  session.set_nat(index, 1);
  EXPECT_EQ(session.get_nat(index), 1);
  const TensorRef y = session.apply(
      [&](const Tensor& a, const Tensor& b, const Tensor& i) { return (a * a * b * w).index({i}); },
      x, weights, index);
  session.set_nat(index, 0);
  EXPECT_TRUE(has_values(session.value(y), {64}));

  const std::vector<TensorRef> slopes = session.gradient(y, {x, weights}, {.create_graph = true});
  EXPECT_TRUE(has_values(session.value(slopes[0]), {0, 32}));
  EXPECT_TRUE(has_values(session.value(slopes[1]), {0, 64}));
  const TensorRef curve = session.gradient(slopes[0], {x})[0];
  EXPECT_TRUE(has_values(session.value(curve), {0, 8}));
  EXPECT_RAISES(gf::AutodiffError, session.gradient(curve, {x}), "create_graph");
  EXPECT_EQ(
      session.apply([](const Tensor& a) { return gf::unbind(a); }, session.apply(gf::add, x, x))
          .size(),
      2);
  EXPECT_RAISES(gf::Error, session.input_nat(-1), "needs a natural number");
  EXPECT_RAISES(gf::Error, session.set_nat(index, -1), "needs a natural number");

  session.reset();
  EXPECT_EQ(session.use(w).id, x.id);
  EXPECT_TRUE(has_values(session.value(session.make_tensor_ref(0)), {1, 2}));
}

TEST(Session, CopiesBorrowedMemory) {
  double data = 1;
  Session session;
  const TensorRef x = session.input(gf::from_blob(&data, {}));
  data = 2;
  EXPECT_TRUE(has_values(session.value(x), {1}));
}

std::optional<Kind> refusal_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const gf::HandleError& error) {
    return error.kind;
  }
  return std::nullopt;
}

/// Gives both handles, which have one id and one identity, to every entry point.
void expect_everywhere(Session& session, const TensorRef& tensor, const NatRef& nat, Kind kind) {
  const TensorRef good = session.make_tensor_ref(0);
  const auto never = [](const auto&...) {
    ADD_FAILURE() << "work was done";
    return Tensor();
  };
  const std::vector<std::function<void()>> calls = {
      [&] { session.value(tensor); },
      [&] { session.apply(never, good, tensor); },
      [&] { session.apply(never, good, nat); },
      [&] { session.gradient(tensor, {good}); },
      [&] { session.gradient(good, {good, tensor}); },
      [&] { session.get_nat(nat); },
      [&] { session.set_nat(nat, -1); },
      [&] { session.validate(tensor); },
      [&] { session.validate(nat); },
      [&] { session.validate({good, nat}); },
      [&] { session.validate(std::vector{good, tensor}); }};
  for (const auto& call : calls) EXPECT_EQ(refusal_of(call), kind) << &call - calls.data();
}

TEST(Session, RefusesEachKindOfBadHandleAtEveryEntryPoint) {
  Session session;
  Session other;
  const TensorRef old = session.input(floats({1}));
  const NatRef old_nat = session.input_nat(1);
  session.reset();
  ASSERT_EQ(session.input(floats({2})).id, old.id);
  ASSERT_EQ(session.input_nat(2).id, old_nat.id);

  expect_everywhere(session, {}, {}, Kind::no_owner);
  expect_everywhere(session, other.input(floats({1})), other.input_nat(1), Kind::foreign);
  expect_everywhere(session, old, old_nat, Kind::stale);
  for (const int64_t id : {int64_t{1}, int64_t{-1}, INT64_MAX})
    expect_everywhere(session, session.make_tensor_ref(id), session.make_nat_ref(id),
                      Kind::out_of_range);
  EXPECT_RAISES(gf::HandleError, session.validate({session.make_nat_ref(0), old}),
                "handle 1 of the list");
}

TEST(Session, NoRandomSequenceOfCallsGetsAValueFromABadHandle) {
  struct Issued {
    TensorRef ref;
    size_t session;
    int life, generation;
    double value;
  };
  std::mt19937 random(7);  // NOLINT(cert-msc32-c,bugprone-random-generator-seed)
  std::array<Session, 3> sessions;
  std::array<int, 3> lives = {}, generations = {};
  std::vector<Issued> issued;
  std::map<std::optional<Kind>, int> outcomes;
  for (int step = 0; step < 20'000; ++step) {
    const size_t own = random() % 3;
    Session& session = sessions[own];
    const auto issue = [&](const TensorRef& ref, double value) {
      issued.push_back({ref, own, lives[own], generations[own], value});
    };
    const auto action = random() % 40;
    if (action == 0) {
      session = Session();
      ++lives[own];
    } else if (action < 3) {
      session.reset();
      ++generations[own];
    } else if (action < 15 || issued.empty()) {
      issue(session.input(gf::tensor(double(step))), step);
    } else {
      const Issued used =
          issued[issued.size() - 1 - random() % std::min<size_t>(issued.size(), 60)];
      std::optional<Kind> expected;
      if (used.generation != generations[own]) expected = Kind::stale;
      if (used.session != own || used.life != lives[own]) expected = Kind::foreign;
      ++outcomes[expected];
      ASSERT_EQ(refusal_of([&] {
                  if (action % 2 == 0)
                    issue(session.apply(gf::neg, used.ref), -used.value);
                  else
                    EXPECT_EQ(session.value(used.ref).item<double>(), used.value);
                }),
                expected);
    }
  }
  for (const auto& kind : {std::optional<Kind>(), {Kind::stale}, {Kind::foreign}})
    EXPECT_GT(outcomes[kind], 500);
}

/// Neither tensors nor the heap grow. A sanitizer's heap is not in sight, so there a sample serves.
void expect_flat_memory(const std::function<void()>& step) {
  const auto in_use = [] {
    return std::pair(gf::ExecutionContext::memory_info().live_bytes, mallinfo2().uordblks);
  };
  for (int i = 0; i < 100; ++i) step();
  const auto [live, heap] = in_use();
  for (int i = 0; i < (heap == 0 ? 1000 : 100'000); ++i) step();
  EXPECT_EQ(in_use().first, live);
  EXPECT_LT(in_use().second, heap + 50'000);
}

TEST(Session, TrainingKeepsMemoryFlat) {
  const Variable w(floats({1, 2}));
  const auto loss = [](const Tensor& a) { return gf::sum(a * a); };
  Session session;
  expect_flat_memory([&] {
    const TensorRef weights = session.use(w);
    w.assign(w -
             1e-5 * session.value(session.gradient(session.apply(loss, weights), {weights})[0]));
    session.reset();
  });

  auto recording = gf::ExecutionContext::tape_and_graph();
  const auto scope = recording.enter();
  expect_flat_memory([&] {
    recording.backward(loss(w), w);
    w.assign(w - 1e-5 * recording.grad(w));
    recording.zero_grad();
    recording.clear_session();
  });
}

TEST(Session, AContextThatRecordsNothingKeepsNothing) {
  const Variable w(floats({1, 2}));
  gf::ExecutionContext context;
  const auto scope = context.enter();
  expect_flat_memory([&] {
    gf::GradientTape tape;
    w.assign(w - 1e-5 * tape.gradient(w * w, w));
  });
}

TEST(Session, MayBeReplacedWhileItAppliesAFunction) {
  gf::Session session;
  const gf::TensorRef x = session.input(floats({3}));
  const gf::TensorRef y = session.apply(
      [&](const Tensor& value) {
        session = gf::Session();
        return value * value;
      },
      x);
  EXPECT_EQ(y.identity.owner, x.identity.owner);
  EXPECT_RAISES(gf::HandleError, session.value(y), "another session");
}

}  // namespace
