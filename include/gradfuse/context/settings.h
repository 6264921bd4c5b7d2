#pragma once

#include <gradfuse/phase.h>
#include <gradfuse/trace.h>

#include <functional>
#include <memory_resource>
#include <typeinfo>

/// The parts of an `ExecutionContext` that each operation consults.
namespace gradfuse {

/// What runs eager operations: "native", "reference", or "meta", which gives only dtypes and
/// shapes.
class GRADFUSE_API EagerBackend {
 public:
  EagerBackend() = default;
  /// Raises for any other name.
  EagerBackend(const std::string& name);
  EagerBackend(const char* name) : EagerBackend(std::string(name)) {}

  std::string name() const;
  friend bool operator==(const EagerBackend&, const EagerBackend&) = default;

 private:
  friend detail::Access;

  enum class Kind : uint8_t { Native, Reference, Meta } state_ = Kind::Native;
};

/// A module of any type. It is valid only during the hook that gets it.
class GRADFUSE_API ModuleRef {
 public:
  template <class Module>
  ModuleRef(detail::Access, const Module& module) : address_(&module), type_(&typeid(Module)) {}

  /// That of its class.
  std::string name() const;
  /// Null if it is of another type.
  template <class Module>
  const Module* get() const {
    return *type_ == typeid(Module) ? static_cast<const Module*>(address_) : nullptr;
  }

 private:
  const void* address_;
  const std::type_info* type_;
};

/// These run around each call of a module, and get the tensors among its arguments and its result.
struct ModuleHooks {
  std::function<void(const ModuleRef& module, const std::vector<Tensor>& inputs)> on_forward_begin =
      {};
  std::function<void(const ModuleRef& module, const std::vector<Tensor>& inputs,
                     const std::vector<Tensor>& output)>
      on_forward_end = {};
};

/// They are told in the order in which they were added.
class GRADFUSE_API Observers {
 public:
  /// Adding one again does nothing.
  void add(std::shared_ptr<Observer> observer);
  /// Returns whether it was there.
  bool remove(const std::shared_ptr<Observer>& observer);
  void clear() { state_.clear(); }
  size_t size() const { return state_.size(); }

 private:
  friend detail::Access;

  std::vector<std::shared_ptr<Observer>> state_;
};

struct ExecutionStats {
  int64_t operations = 0;
  /// Spent compiling and running their kernels.
  double seconds = 0;
  /// Their results.
  int64_t tensors_created = 0;
  /// The most `live_bytes` that the process had when one of them allocated.
  int64_t peak_bytes = 0;
};

namespace detail {

struct Level;

class GRADFUSE_API ContextBase {
 public:
  ContextBase() = default;
  ContextBase(const ContextBase&) = delete;
  ContextBase& operator=(const ContextBase&) = delete;
  virtual ~ContextBase() = default;

  EagerBackend backend;
  Phase phase = Phase::Train;
  /// Where the elements of results are kept, or null for the library's own memory. It must outlive
  /// them. Variables, caches and arenas never use it.
  std::pmr::memory_resource* allocator = nullptr;
  ModuleHooks hooks;
  Observers observers;
  std::shared_ptr<Sink> sink;

 protected:
  friend Access;

  struct {
    ExecutionStats stats;
    /// Where it was entered. Null for a thread's default context.
    const Level* level = nullptr;
    /// If set, it gives each finished trace its references.
    std::function<void(OpTrace&)> add_references;
  } state_;
};

/// Those of this thread's context.
GRADFUSE_API const ModuleHooks& module_hooks();

}  // namespace detail
}  // namespace gradfuse
