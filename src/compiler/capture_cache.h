#pragma once

#include <atomic>
#include <forward_list>

#include "compiler/registry.h"
#include "compiler/specialization.h"
#include "compiler/state.h"

namespace gradfuse::detail {

struct CacheSettings {
  std::string name;
  ChosenBackend backend = {};
  std::optional<bool> dynamic = {};
  bool fullgraph = false;
  bool disable = false;
  int limit = 0;
  /// Whether it is a nested region's, whose calls past the limit become a part of their caller.
  bool is_region = false;
};

/// The specializations of one compiled function. A call finds its own without taking a lock.
class CaptureCache final : public Forgetful {
 public:
  using Body = CompiledCore::Body;

  static std::shared_ptr<CaptureCache> make(CacheSettings settings);
  explicit CaptureCache(CacheSettings settings) : settings_(std::move(settings)) {}

  tree::Flat call(const Arguments& arguments, Body body);
  compiler::Explanation explain(const Arguments& arguments, Body body);
  const CacheSettings& settings() const { return settings_; }
  CompileStats stats() const;
  void forget() override;

 private:
  struct Entry {
    std::shared_ptr<const Specialization> specialization;
    int number = 0;  // From 1.
    /// Why the one before did not serve.
    std::string reason;
    std::atomic<const Entry*> newer = nullptr;
  };

  /// While one exists, no entry is freed.
  class Reader {
   public:
    explicit Reader(const CaptureCache& cache) : count_(cache.readers_) { ++count_; }
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader() { --count_; }

   private:
    std::atomic<int64_t>& count_;
  };

  /// The oldest match wins, since later ones are more general and so slower.
  const Specialization* find(const Arguments& arguments, Shape& sizes) const;
  std::shared_ptr<const Specialization> last_scoped() const;
  /// Empty if there is no entry.
  std::string reason_for_miss(const Arguments& arguments) const;
  void require_defined_arguments(const Arguments& arguments) const;
  bool admits_capture(const Arguments& arguments);
  std::shared_ptr<Specialization> start_specialization(const Arguments& arguments) const;
  tree::Flat run_eagerly(const Arguments& arguments, Body body);
  tree::Flat capture(const Arguments& arguments, Body body);
  tree::Flat capture_to_verify(const Specialization& earlier, const Arguments& arguments, Body body,
                               Shape sizes) const;
  void keep(const std::shared_ptr<const Specialization>& made, const Arguments& arguments);

  const CacheSettings settings_;
  std::atomic<const Entry*> oldest_ = nullptr;
  std::atomic<Entry*> newest_ = nullptr;
  std::atomic<int64_t> calls_ = 0, captures_ = 0, fallbacks_ = 0;
  mutable std::atomic<int64_t> readers_ = 0;
  std::atomic<bool> warned_ = false;

  mutable std::mutex mutex_;
  /// It also has those that were forgotten while a call may have been using them.
  std::forward_list<Entry> entries_;
  /// The last one that is valid only within a transform or a capture. It counts toward no limit.
  std::shared_ptr<const Specialization> scoped_;
};

}  // namespace gradfuse::detail
