#include "codegen/cache/code_cache.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <unordered_map>

#include "codegen/cache/disk_cache.h"
#include "core/diagnostics.h"
#include "core/support/lru_cache.h"
#include "core/support/thread_pool.h"

namespace gradfuse::detail::codegen {
namespace {

using Code = std::shared_ptr<const MachineCode>;

constexpr size_t memory_limit = size_t{64} << 20;
constexpr size_t overhead_of_loading = size_t{12} << 10;  // Code and constants take whole pages.

class CodeCache {
 public:
  Code find(const std::string& key) { return memory_.find(key); }

  Code make(const std::string& key, const loop::Function& function,
            std::atomic<int64_t>& compiled) {
    const std::string full_key = prefix_ + key;
    const std::string name = "gradfuse_" + fingerprint(full_key);
    std::optional<std::string> object = disk_.find(full_key);
    if (!object) {
      object = compile_object(std::array{Definition{&function, name}}, target_);
      disk_.store(full_key, *object);
      ++compiled;
    }
    return memory_.insert(key, std::make_shared<const MachineCode>(name, *object),
                          key.size() + object->size() + overhead_of_loading);
  }

  std::optional<std::string> find_note(const std::string& key) const {
    return disk_.find(prefix_ + key);
  }
  void store_note(const std::string& key, std::string_view note) const {
    disk_.store(prefix_ + key, note);
  }

 private:
  const Target& target_ = host_target();
  std::string prefix_ = fmt::format("{} {} {} {}\n", GRADFUSE_BUILD_ID, target_.triple, target_.cpu,
                                    fingerprint(target_.features));
  LruCache<std::string, const MachineCode> memory_{memory_limit};
  DiskCache disk_{default_cache_folder()};
};

constinit Lazy<CodeCache> shared;

struct Request {
  std::string key;
  const loop::Function* function;
  Code code = {};
  std::exception_ptr error = {};
};

}  // namespace

std::optional<std::string> find_note(const std::string& key) { return shared.get().find_note(key); }

void store_note(const std::string& key, std::string_view note) {
  shared.get().store_note(key, note);
}

LoadedFunctions load_functions(std::span<const loop::Function* const> functions) {
  CodeCache& cache = shared.get();

  std::unordered_map<std::string, Request> distinct;
  std::vector<Request*> requests;
  std::vector<Request*> misses;
  for (const loop::Function* function : functions) {
    const std::string key = serialize(*function);
    const auto [entry, added] = distinct.try_emplace(key, Request{key, function, cache.find(key)});
    requests.push_back(&entry->second);
    if (added && !entry->second.code) misses.push_back(&entry->second);
  }

  // The largest go first, so that the threads finish together.
  std::ranges::sort(misses, std::greater(), [](const Request* miss) { return miss->key.size(); });
  std::atomic<size_t> next = 0;
  std::atomic<int64_t> compiled = 0;
  parallel_for(std::ssize(misses), thread_count(), [&](int64_t, int64_t, int) {
    for (size_t i = next++; i < misses.size(); i = next++) {
      try {
        misses[i]->code = cache.make(misses[i]->key, *misses[i]->function, compiled);
      } catch (...) {
        misses[i]->error = std::current_exception();
      }
    }
  });

  LoadedFunctions loaded{{}, compiled};
  for (const Request* request : requests) {
    if (request->error) std::rethrow_exception(request->error);
    loaded.code.push_back(request->code);
  }
  return loaded;
}

}  // namespace gradfuse::detail::codegen
