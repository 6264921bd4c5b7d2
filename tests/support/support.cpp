#include "support/support.h"

#include <unistd.h>

#include <cstring>
#include <random>

#include "support/guard_pages.h"

namespace {

using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

/// Calls `visit` with a null pointer to the dtype's element type.
template <class Visit>
Tensor with_element_type(gf::DType dtype, const Visit& visit) {
  switch (dtype) {
    case gf::bool_: return visit(static_cast<bool*>(nullptr));
    case gf::uint8: return visit(static_cast<uint8_t*>(nullptr));
    case gf::int8: return visit(static_cast<int8_t*>(nullptr));
    case gf::uint16: return visit(static_cast<uint16_t*>(nullptr));
    case gf::uint32: return visit(static_cast<uint32_t*>(nullptr));
    case gf::uint64: return visit(static_cast<uint64_t*>(nullptr));
    case gf::int16: return visit(static_cast<int16_t*>(nullptr));
    case gf::int32: return visit(static_cast<int32_t*>(nullptr));
    case gf::int64: return visit(static_cast<int64_t*>(nullptr));
    case gf::float16: return visit(static_cast<gf::Float16*>(nullptr));
    case gf::bfloat16: return visit(static_cast<gf::BFloat16*>(nullptr));
    case gf::float32: return visit(static_cast<float*>(nullptr));
    default: return visit(static_cast<double*>(nullptr));
  }
}

/// A copy of `x` with the given strides. It lies between guard pages.
Tensor guarded_copy(const Tensor& x, const std::vector<int64_t>& strides) {
  return with_element_type(x.dtype(), [&]<class T>(T*) {
    const std::vector<T> values = x.to_vector<T>();
    if (values.empty()) return x;
    int64_t lowest = 0;
    int64_t highest = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      (strides[axis] < 0 ? lowest : highest) += strides[axis] * (x.shape()[axis].specialize() - 1);
    }
    const size_t bytes = static_cast<size_t>(highest - lowest + 1) * sizeof(T);
    void* memory = map_guarded(bytes);
    T* origin = static_cast<T*>(memory) - lowest;
    for (size_t i = 0; i < values.size(); ++i) {
      int64_t offset = 0;
      auto rest = static_cast<int64_t>(i);
      for (size_t axis = strides.size(); axis-- > 0; rest /= x.shape()[axis].specialize()) {
        offset += rest % x.shape()[axis].specialize() * strides[axis];
      }
      origin[offset] = values[i];
    }
    const std::shared_ptr<void> owner(memory, [=](void* start) { unmap_guarded(start, bytes); });
    return gf::from_blob(origin, x.shape(), {strides, owner});
  });
}

std::vector<int64_t> row_major(const gf::Shape& shape, int64_t step) {
  std::vector<int64_t> strides(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; step *= shape[axis].specialize())
    strides[axis] = step;
  return strides;
}

std::mt19937& engine_of_this_test() {
  static std::mt19937 engine;  // NOLINT(bugprone-random-generator-seed)
  static const testing::TestInfo* test = nullptr;
  const testing::TestInfo* current = testing::UnitTest::GetInstance()->current_test_info();
  if (std::exchange(test, current) != current)
    engine.seed();  // NOLINT(bugprone-random-generator-seed)
  return engine;
}

}  // namespace

Tensor floats(const std::vector<double>& values) { return gf::tensor(values, {gf::float32}); }

Tensor floats(const std::vector<double>& values, const gf::Shape& shape) {
  return gf::reshape(floats(values), shape);
}

Tensor sample(const gf::Shape& shape, gf::DType dtype, double low, double high) {
  size_t count = 1;
  for (const gf::Dim& size : shape) count *= static_cast<size_t>(size.specialize());
  std::vector<double> values(count);
  for (double& value : values) {
    value = std::uniform_real_distribution(low, high)(engine_of_this_test());
    if (dtype == gf::bool_ || gf::to_string(dtype).starts_with("uint")) value = std::abs(value);
    if (dtype == gf::bool_) value = std::floor(std::fmod(value, 2));
  }
  return guarded_copy(gf::reshape(gf::tensor(values, {dtype}), shape), row_major(shape, 1));
}

Tensors other_layouts(const Tensor& x) {
  std::vector<int64_t> column_major;
  for (int64_t step = 1; const gf::Dim& size : x.shape()) {
    column_major.push_back(std::exchange(step, step * size.specialize()));
  }
  return {guarded_copy(x, row_major(x.shape(), 3)), guarded_copy(x, row_major(x.shape(), -1)),
          guarded_copy(x, column_major)};
}

AssertionResult has_values(const Tensor& actual, const std::vector<double>& expected,
                           double tolerance) {
  const std::vector<double> got = actual.to_vector<double>();
  if (got.size() != expected.size()) {
    return AssertionFailure() << "expected " << expected.size() << " values, but got " << actual;
  }
  for (size_t i = 0; i < got.size(); ++i) {
    const double wanted = expected[i];
    const bool equal =
        got[i] == wanted && (tolerance > 0 || std::signbit(got[i]) == std::signbit(wanted));
    const bool near = tolerance > 0 && std::isfinite(wanted) &&
                      std::abs(got[i] - wanted) <= tolerance * std::max(1.0, std::abs(wanted));
    if (equal || near || (std::isnan(got[i]) && std::isnan(wanted))) continue;
    return AssertionFailure() << "element " << i << " of " << actual.dtype() << actual.shape()
                              << " is " << got[i] << ", not " << wanted;
  }
  return AssertionSuccess();
}

AssertionResult close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return AssertionFailure() << "expected " << expected.dtype() << expected.shape() << ", but got "
                              << actual.dtype() << actual.shape();
  }
  if (gf::is_complex(actual.dtype()))
    return close(gf::view_as_real(actual), gf::view_as_real(expected), tolerance);
  if (gf::is_floating_point(actual.dtype())) {
    return has_values(actual, expected.to_vector<double>(), tolerance);
  }
  if (actual.to_vector<int64_t>() == expected.to_vector<int64_t>()) return AssertionSuccess();
  return AssertionFailure() << "expected " << expected << ", but got " << actual;
}

double tolerance_of(gf::DType dtype) {
  switch (dtype) {
    case gf::float16: return 2e-3;
    case gf::bfloat16: return 1.6e-2;
    case gf::float64: return 1e-14;
    default: return 1e-6;
  }
}

AssertionResult matches_reference(const Program& program, const Tensors& inputs, double tolerance) {
  const Tensors expected =
      gf::compile(program, {.backend = "reference", .fullgraph = true})(inputs);
  const std::array<std::pair<const char*, Tensors>, 3> runs = {{
      {"eager", program(inputs)},
      {"compiled", gf::compile(program, {.fullgraph = true})(inputs)},
      {"symbolic", gf::compile(program, {.dynamic = true, .fullgraph = true})(inputs)},
  }};
  for (const auto& [way, results] : runs) {
    for (size_t i = 0; i < expected.size(); ++i) {
      AssertionResult result = close(results.at(i), expected[i], tolerance);
      if (result) continue;
      result << " in " << way << " result " << i << " for";
      for (const Tensor& input : inputs) result << " " << input.dtype() << input.shape();
      return result;
    }
  }
  return AssertionSuccess();
}

Tensor both_ways(const std::function<Tensor(const Tensors&)>& program, const Tensors& inputs) {
  Tensor eager = program(inputs);
  EXPECT_TRUE(close(gf::compile(program, {.fullgraph = true})(inputs), eager));
  return eager;
}

std::string warnings_of(const std::function<void()>& action) {
  testing::internal::CaptureStderr();
  EXPECT_NO_THROW(action());
  return testing::internal::GetCapturedStderr();
}

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "gradfuse-test-XXXXXX";
  if (!mkdtemp(name.data())) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}
