#include <atomic>
#include <thread>

#include "support/support.h"

// When a compiled call writes a variable's new value over its old one.
namespace {

constexpr int64_t size = 1 << 15;

const float* address_of(const Variable& variable) { return variable.value().data<float>(); }

Variable counting() { return Variable(gf::arange(size).to(gf::float32)); }

TEST(InPlace, AnOptimisersStepTakesNoNewMemory) {
  const Variable weight = counting(), twin = counting();
  const gf::optim::AdamW adam({weight}), eager({twin});
  const auto step = gf::compile([&](const Tensor& gradient) { adam.step({gradient}); });
  const float* const first = address_of(weight);
  for (int i = 0; i < 4; ++i) {
    const Tensor gradient = sample({size});
    step(gradient);
    eager.step({gradient});
    EXPECT_EQ(address_of(weight), first);
  }
  EXPECT_TRUE(close(weight.value(), twin.value(), 1e-6));
}

TEST(InPlace, WhatElseHoldsTheOldValueKeepsIt) {
  const Variable v = counting();
  const auto step = gf::compile([&] { v += 1; });
  const std::vector<std::function<Tensor()>> holders = {[&] { return v.value(); },
                                                        [&] { return gf::narrow(v, 0, 0, 5); },
                                                        [&] { return gf::detach(v); }};
  for (const auto& hold : holders) {
    step();
    const Tensor held = hold();
    const auto before = held[0].item<float>();
    step();
    EXPECT_EQ(held[0].item<float>(), before);
    EXPECT_EQ(v.value()[0].item<float>(), before + 1);
  }
  const Variable twin = gf::clone(v);
  step();
  EXPECT_TRUE(close(twin + 1, v.value()));
}

TEST(InPlace, ATapeKeepsWhatItsBackwardPassNeeds) {
  const Variable v = counting();
  const auto step = gf::compile([&](const Tensor& x) {
    Tensor y = gf::sum(x * v);
    v += 1;
    return y;
  });
  const Tensor x = gf::ones(size);
  step(x);
  gf::GradientTape tape({.watch_variables = false});
  tape.watch(x);
  const Tensor y = step(x);
  EXPECT_TRUE(close(tape.gradient(y, x), counting() + 1));
}

TEST(InPlace, NothingIsDestroyedBeforeItIsRead) {
  using Update = std::function<Tensor(const Variable&, const Variable&)>;
  const auto square = [](const Tensor& x) { return gf::reshape(x, {128, 256}); };
  const std::vector<Update> updates = {
      [](const Variable& a, const Variable&) { return a -= gf::flip(a, 0), a.value(); },
      [](const Variable& a, const Variable&) { return a.assign(gf::roll(a, 1, 0) + 1), a.value(); },
      [](const Variable& a, const Variable&) { return a -= a.value()[5], a.value(); },
      [](const Variable& a, const Variable&) { return a -= gf::mean(a), a.value(); },
      [](const Variable& a, const Variable&) {
        return a.assign(gf::cumsum(gf::sin(a), 0)), a.value();
      },
      [&](const Variable& a, const Variable&) {
        return a.assign(gf::flatten(gf::transpose(square(a.value()), 0, 1))), a.value();
      },
      [](const Variable& a, const Variable& b) {
        const Tensor old = a.value();
        a.assign(b * 2);
        b.assign(old + 1);
        return old * 3;
      },
      [](const Variable& a, const Variable& b) {
        Tensor old = a.value();
        a.assign(b);
        b.assign(old);
        return old;
      },
      [](const Variable& a, const Variable& b) {
        const Tensor old = a.value();
        a += 1;
        b += 1;
        return gf::flip(old, 0) * gf::amax(a) + b;
      },
  };
  for (const Update& update : updates) {
    const Variable a = counting(), b(-counting()), c = counting(), d(-counting());
    const auto compiled = gf::compile([&] { return update(a, b); });
    for (int call = 0; call < 2; ++call) {
      EXPECT_TRUE(close(compiled(), update(c, d), 1e-3));
      EXPECT_TRUE(close(a.value(), c.value(), 1e-3));
      EXPECT_TRUE(close(b.value(), d.value(), 1e-3));
    }
  }
}

TEST(InPlace, ACallThatRaisesChangesNothing) {
  const Variable v = counting();
  const auto step = gf::compile([&](const Tensor& at) {
    v += 1;
    return gf::index_select(v, 0, at + (gf::sum(v) < 0).to(gf::int64));
  });
  step(gf::tensor({int64_t{0}}));
  EXPECT_THROW(step(gf::tensor({size})), gf::IndexError);
  EXPECT_TRUE(close(v.value(), counting() + 1));

  const auto plain = gf::compile([&] { v += 1; });
  plain();
  const auto outer = gf::compile(
      [&] {
        plain();
        throw gf::Error("late");
      },
      {.recompile_limit = 1});
  EXPECT_THROW(outer(), gf::Error);
  EXPECT_TRUE(close(v.value(), counting() + 2));
}

TEST(InPlace, OtherThreadsSeeWholeSteps) {
  const Variable a(gf::contiguous(gf::zeros(8 * size))), b(gf::contiguous(gf::zeros(8 * size)));
  const auto step = gf::compile([&] {
    a += 1;
    b += 1;
  });
  const auto spread = gf::compile([&] { return gf::amax(a) - gf::amin(b); });
  std::atomic<bool> done = false;
  const std::jthread trainer([&] {
    while (!done) step();
  });
  for (int look = 0; look < 200; ++look) {
    EXPECT_EQ(spread().item<float>(), 0);
    const Tensor value = a.value();
    EXPECT_EQ(gf::amin(value).item<float>(), gf::amax(value).item<float>());
  }
  done = true;
}

}  // namespace
