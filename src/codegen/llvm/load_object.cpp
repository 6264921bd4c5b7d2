#include <llvm-c/Error.h>
#include <llvm-c/LLJIT.h>

#include <unordered_map>

#include "codegen/llvm/c_library.h"
#include "codegen/llvm/handles.h"
#include "codegen/llvm/initialize.h"
#include "codegen/llvm/machine_code.h"
#include "core/diagnostics.h"
#include "platform/mutex.h"

namespace gradfuse::detail::codegen {
namespace {

void check(LLVMErrorRef error) {
  if (!error) return;
  const Owned<char*, LLVMDisposeErrorMessage> message(LLVMGetErrorMessage(error));
  fail("LLVM could not load a kernel: {}", message.get());
}

void unload(LLVMOrcResourceTrackerRef tracker) {
  LLVMConsumeError(LLVMOrcResourceTrackerRemove(tracker));
  LLVMOrcReleaseResourceTracker(tracker);
}

constinit std::atomic<int64_t> loaded_bytes = 0;

/// The loaded objects. They share one namespace, so each name is loaded once and counted.
class Loader {
 public:
  Loader() {
    initialize_llvm();
    check(LLVMOrcCreateLLJIT(&jit_, nullptr));
    // The C library's functions are given by address. Looking them up by name in the process can
    // fail, as when gradfuse is itself loaded as a plug-in.
    for (const auto& [name, address] : c_library()) {
      LLVMOrcCSymbolMapPair symbol{LLVMOrcLLJITMangleAndIntern(jit_, name),
                                   {address, {LLVMJITSymbolGenericFlagsExported, 0}}};
      check(LLVMOrcJITDylibDefine(LLVMOrcLLJITGetMainJITDylib(jit_),
                                  LLVMOrcAbsoluteSymbols(&symbol, 1)));
    }
  }

  void* acquire(const std::string& name, std::string_view object) {
    const Lock lock(mutex_);
    auto found = loaded_.find(name);
    if (found == loaded_.end()) found = loaded_.emplace(name, load(name, object)).first;
    ++found->second.users;
    return found->second.address;
  }

  void release(const std::string& name) {
    const Lock lock(mutex_);
    const auto found = loaded_.find(name);
    if (--found->second.users > 0) return;
    loaded_bytes -= found->second.bytes;
    loaded_.erase(found);
  }

 private:
  struct Loaded {
    Owned<LLVMOrcResourceTrackerRef, unload> tracker;
    void* address = nullptr;
    int users = 0;
    int64_t bytes = 0;
  };

  Loaded load(const std::string& name, std::string_view object) {
    Loaded loaded;
    loaded.tracker.reset(LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit_)));
    check(LLVMOrcLLJITAddObjectFileWithRT(
        jit_, loaded.tracker.get(),
        LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), name.c_str())));
    LLVMOrcExecutorAddress address = 0;
    check(LLVMOrcLLJITLookup(jit_, &address, name.c_str()));
    loaded.address = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
    loaded.bytes = std::ssize(object);
    loaded_bytes += loaded.bytes;
    return loaded;
  }

  LLVMOrcLLJITRef jit_ = nullptr;
  std::mutex mutex_;
  std::unordered_map<std::string, Loaded> loaded_;
};

constinit Lazy<Loader> loader;

}  // namespace

MachineCode::MachineCode(std::string name, std::string_view object)
    : name_(std::move(name)), address_(loader.get().acquire(name_, object)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): only making the loader can throw, and it exists.
MachineCode::~MachineCode() { loader.get().release(name_); }

int64_t loaded_code_bytes() { return loaded_bytes; }

}  // namespace gradfuse::detail::codegen
