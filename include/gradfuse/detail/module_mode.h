#pragma once

#include <gradfuse/phase.h>

#include <atomic>
#include <optional>

namespace gradfuse::detail {

/// The phase that `train()` or `eval()` gave a module. It is atomic because one thread may set it
/// while another calls the module.
class ModuleMode {
 public:
  ModuleMode() = default;
  ModuleMode(ModuleMode&& other) noexcept { set(other.get()); }
  ModuleMode& operator=(ModuleMode&& other) noexcept {
    set(other.get());
    return *this;
  }
  ~ModuleMode() = default;

  /// Empty for a module that follows its thread.
  std::optional<Phase> get() const {
    const int8_t code = code_.load(std::memory_order_relaxed);
    return code < 0 ? std::nullopt : std::optional(static_cast<Phase>(code));
  }
  void set(std::optional<Phase> phase) const {
    code_.store(phase ? static_cast<int8_t>(*phase) : int8_t{-1}, std::memory_order_relaxed);
  }

 private:
  mutable std::atomic<int8_t> code_ = -1;
};

template <class T>
concept IsModule = requires { typename T::GradfuseBase; };

template <IsModule T>
const ModuleMode& mode_of(const T& module) {
  return Access::state(static_cast<const typename T::GradfuseBase&>(module));
}

/// Makes a module's mode, if it has one, the thread's phase for as long as it exists.
class ModeScope {
 public:
  template <IsModule T>
  explicit ModeScope(const T& module) {
    if (const std::optional<Phase> phase = mode_of(module).get()) scope_.emplace(*phase);
  }

 private:
  std::optional<PhaseScope> scope_;
};

}  // namespace gradfuse::detail
