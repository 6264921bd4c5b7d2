#pragma once

#include <gmock/gmock.h>
#include <gradfuse/gradfuse.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace gf = gradfuse;
using gf::Tensor;
using gf::Variable;
using testing::HasSubstr;

using Tensors = std::vector<Tensor>;
using Program = std::function<Tensors(const Tensors&)>;

inline constexpr double inf = HUGE_VAL;
inline constexpr double not_a_number = NAN;
inline constexpr std::array float_dtypes = {gf::float16, gf::bfloat16, gf::float32, gf::float64};
inline constexpr std::array all_dtypes = {
    gf::bool_, gf::uint8, gf::uint16,  gf::uint32,   gf::uint64,  gf::int8,   gf::int16,
    gf::int32, gf::int64, gf::float16, gf::bfloat16, gf::float32, gf::float64};

/// `float32` values.
Tensor floats(const std::vector<double>& values);
Tensor floats(const std::vector<double>& values, const gf::Shape& shape);

/// Numbers in [low, high), the same in each run of a test. They lie between guard pages.
Tensor sample(const gf::Shape& shape, gf::DType dtype = gf::float32, double low = -2,
              double high = 2);

/// The same values with other strides: with gaps, reversed, and in column-major order.
Tensors other_layouts(const Tensor& x);

/// Equal types, and values within `tolerance`, relative to the larger of 1 and the expected value.
/// With no tolerance, zeros must have the same sign.
testing::AssertionResult close(const Tensor& actual, const Tensor& expected, double tolerance = 0);
testing::AssertionResult has_values(const Tensor& actual, const std::vector<double>& expected,
                                    double tolerance = 0);

/// A few roundings of a dtype.
double tolerance_of(gf::DType dtype);

/// Runs a program eagerly, compiled, and compiled for symbolic sizes, beside the reference backend.
testing::AssertionResult matches_reference(const Program& program, const Tensors& inputs,
                                           double tolerance = 0);

/// The program's only result, after checking that it is the same eager and compiled.
Tensor both_ways(const std::function<Tensor(const Tensors&)>& program, const Tensors& inputs);

/// A random mix of views, maps, reductions and contractions, and its gradients. Those reach
/// combinations that no list of cases does. Its values may grow to `scale` times a few thousand
/// elements.
Program random_program(unsigned seed, int scale = 1);

#define EXPECT_RAISES(ErrorType, statement, text)    \
  EXPECT_THAT([&] { static_cast<void>(statement); }, \
              testing::ThrowsMessage<ErrorType>(HasSubstr(text)))

/// What `action` writes to the standard error stream.
std::string warnings_of(const std::function<void()>& action);

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

class ThreadCountScope {
 public:
  explicit ThreadCountScope(int count) { gf::set_num_threads(count); }
  ThreadCountScope(const ThreadCountScope&) = delete;
  ThreadCountScope& operator=(const ThreadCountScope&) = delete;
  ~ThreadCountScope() { gf::set_num_threads(before_); }

 private:
  int before_ = gf::get_num_threads();
};

inline std::vector<std::string> names_of(const std::vector<gf::OpTrace>& traces) {
  std::vector<std::string> names;
  names.reserve(traces.size());
  for (const gf::OpTrace& trace : traces) names.push_back(trace.name);
  return names;
}
