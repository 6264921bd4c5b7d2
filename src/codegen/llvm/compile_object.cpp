#include <llvm-c/Analysis.h>
#include <llvm-c/TargetMachine.h>

#include <map>

#include "codegen/llvm/handles.h"
#include "codegen/llvm/initialize.h"
#include "codegen/llvm/machine_code.h"
#include "codegen/llvm/translate.h"
#include "core/diagnostics.h"
#include "platform/mutex.h"

namespace gradfuse::detail::codegen {
namespace {

using Machine = Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine>;

Machine make_machine(const Target& target) {
  initialize_llvm();
  LLVMTargetRef architecture = nullptr;
  char* problem = nullptr;
  if (LLVMGetTargetFromTriple(target.triple.c_str(), &architecture, &problem) != 0) {
    fail("LLVM cannot generate code for {}: {}", target.triple, take_message(problem));
  }
  return Machine(LLVMCreateTargetMachine(architecture, target.triple.c_str(), target.cpu.c_str(),
                                         target.features.c_str(), LLVMCodeGenLevelLess,
                                         LLVMRelocPIC, LLVMCodeModelSmall));
}

/// Keeps LLVM's target machines for reuse. Making one takes as long as compiling a small kernel,
/// and each can serve only one thread at a time.
class MachinePool {
 public:
  Machine take(const Target& target) {
    {
      const Lock lock(mutex_);
      if (auto idle = idle_.extract(key(target))) return std::move(idle.mapped());
    }
    return make_machine(target);
  }

  void put(const Target& target, Machine machine) {
    const Lock lock(mutex_);
    idle_.emplace(key(target), std::move(machine));
  }

 private:
  static std::string key(const Target& target) {
    return fmt::format("{} {} {}", target.triple, target.cpu, target.features);
  }

  std::mutex mutex_;
  std::multimap<std::string, Machine> idle_;
};

constinit Lazy<MachinePool> machines;

LLVMValueRef add_bytes(std::string_view bytes, const std::string& name, LLVMModuleRef module) {
  LLVMValueRef content =
      LLVMConstStringInContext(LLVMGetModuleContext(module), bytes.data(),
                               static_cast<unsigned>(bytes.size()), /*DontNullTerminate=*/1);
  LLVMValueRef global = LLVMAddGlobal(module, LLVMTypeOf(content), name.c_str());
  LLVMSetInitializer(global, content);
  LLVMSetGlobalConstant(global, 1);
  LLVMSetAlignment(global, 64);
  return global;
}

}  // namespace

std::string compile_object(std::span<const Definition> definitions, const Target& target,
                           Form form) {
  const ForkGuard guard;  // LLVM has locks of its own.
  Machine machine = machines.get().take(target);
  const Owned<LLVMContextRef, LLVMContextDispose> context(LLVMContextCreate());
  const Owned<LLVMModuleRef, LLVMDisposeModule> module(
      LLVMModuleCreateWithNameInContext("gradfuse", context.get()));
  LLVMSetTarget(module.get(), target.triple.c_str());
  std::vector<LLVMValueRef> globals;
  for (const auto& [content, name] : definitions) {
    const auto* function = std::get_if<const loop::Function*>(&content);
    globals.push_back(function
                          ? translate(**function, name, target, module.get(), globals)
                          : add_bytes(std::get<std::string_view>(content), name, module.get()));
    if (name.empty()) LLVMSetLinkage(globals.back(), LLVMPrivateLinkage);
  }
  if (logs(LogTopic::Llvm)) write_log(take_message(LLVMPrintModuleToString(module.get())));

  char* problem = nullptr;
  LLVMMemoryBufferRef emitted = nullptr;
  const bool invalid = LLVMVerifyModule(module.get(), LLVMReturnStatusAction, &problem) != 0;
  if (const std::string message = take_message(problem); invalid) {
    fail("internal error: a kernel is not valid LLVM IR: {}", message);
  }
  if (LLVMTargetMachineEmitToMemoryBuffer(machine.get(), module.get(),
                                          form == Form::Object ? LLVMObjectFile : LLVMAssemblyFile,
                                          &problem, &emitted) != 0) {
    fail("LLVM could not compile a kernel: {}", take_message(problem));
  }
  const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> object(emitted);
  machines.get().put(target, std::move(machine));
  return {LLVMGetBufferStart(emitted), LLVMGetBufferSize(emitted)};
}

}  // namespace gradfuse::detail::codegen
