#pragma once

#include "ops/catalog/options.h"
#include "runtime/capture/script.h"

namespace gradfuse::detail {

class Capture;

/// Puts the arguments of an operation into the key by which a later call can skip it.
class KeyWriter {
 public:
  KeyWriter(const Capture& capture, MemoKey& key) : capture_(capture), key_(key) {}

  template <class T>
  void write(const T& value) {
    if constexpr (OperationOptions<T>) {
      for_each_field(value, [&](std::string_view, const auto& field) { write(field); });
    } else if constexpr (requires(void (KeyWriter::*exact)(const T&)) {
                           exact = &KeyWriter::add;
                         }) {
      add(value);
    } else if constexpr (is_optional<T> || std::is_pointer_v<T>) {
      key_.add(int64_t{static_cast<bool>(value)});
      if (value) write(*value);
    } else if constexpr (std::same_as<T, NormOrder>) {
      write(value.index());
      std::visit([&](auto order) { write(order); }, value);
    } else if constexpr (std::is_enum_v<T> || std::is_integral_v<T>) {
      key_.add(static_cast<int64_t>(value));
    } else if constexpr (std::same_as<T, Dim> || std::same_as<T, std::string_view>) {
      key_.add(value);
    } else {
      key_.add(std::ssize(value));
      for (const auto& part : value) write(part);
    }
  }

 private:
  void add(const Tensor& tensor);
  void add(const Operand& operand);
  void add(const StoredOperand& option) { add(option.operand()); }
  void add(const double& number) { key_.add(std::bit_cast<int64_t>(number)); }
  void add(const RunningStatistic& statistic);
  void add(const Index& index);
  void add(const Device& device) { key_.add(int64_t{device.index()}); }
  /// A generator needs no place in the key, since an operation that draws from one is never
  /// skipped.
  void add(const Generator&) {}
  void add(const Location&) {}

  const Capture& capture_;
  MemoKey& key_;
};

}  // namespace gradfuse::detail
