#include "codegen/llvm/emitter.h"

#include <llvm-c/TargetMachine.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>

#include <map>

#include "codegen/llvm/handles.h"
#include "codegen/llvm/initialize.h"
#include "core/diagnostics.h"
#include "platform/mutex.h"

namespace gradfuse::detail::codegen {
namespace {

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target) {
  initialize_llvm();
  LLVMTargetRef architecture = nullptr;
  char* problem = nullptr;
  if (LLVMGetTargetFromTriple(target.triple.c_str(), &architecture, &problem) != 0) {
    fail("LLVM cannot generate code for {}: {}", target.triple, take_message(problem));
  }
  return std::unique_ptr<llvm::TargetMachine>(
      reinterpret_cast<llvm::TargetMachine*>(LLVMCreateTargetMachine(
          architecture, target.triple.c_str(), target.cpu.c_str(), target.features.c_str(),
          LLVMCodeGenLevelLess, LLVMRelocPIC, LLVMCodeModelSmall)));
}

/// A target machine with its passes, which serves one thread at a time. Making those takes longer
/// than compiling a small kernel, and LLVM's C interface would make the passes for each module.
class Emitter {
 public:
  Emitter(const Target& target, Form form) : machine_(make_machine(target)) {
    const auto type = form == Form::Object ? llvm::CodeGenFileType::ObjectFile
                                           : llvm::CodeGenFileType::AssemblyFile;
    if (machine_->addPassesToEmitFile(passes_, stream_, nullptr, type))
      fail("LLVM cannot write code for {}", target.triple);
  }

  std::string run(llvm::Module& module) {
    module.setDataLayout(machine_->createDataLayout());
    passes_.run(module);
    const llvm::SmallVector<char, 0> written = std::exchange(bytes_, {});
    return {written.begin(), written.end()};
  }

 private:
  std::unique_ptr<llvm::TargetMachine> machine_;
  llvm::SmallVector<char, 0> bytes_;
  llvm::raw_svector_ostream stream_{bytes_};
  llvm::legacy::PassManager passes_;
};

struct IdleEmitters {
  std::mutex mutex;
  std::multimap<std::string, std::unique_ptr<Emitter>> by_key;
};

constinit Lazy<IdleEmitters> idle_emitters;

}  // namespace

std::string emit_module(LLVMModuleRef module, const Target& target, Form form) {
  const std::string key = fmt::format("{} {} {} {}", target.triple, target.cpu, target.features,
                                      static_cast<int>(form));
  IdleEmitters& idle = idle_emitters.get();
  std::unique_ptr<Emitter> emitter;
  {
    const Lock lock(idle.mutex);
    if (auto entry = idle.by_key.extract(key)) emitter = std::move(entry.mapped());
  }
  if (!emitter) emitter = std::make_unique<Emitter>(target, form);
  std::string code = emitter->run(*llvm::unwrap(module));
  const Lock lock(idle.mutex);
  idle.by_key.emplace(key, std::move(emitter));
  return code;
}

}  // namespace gradfuse::detail::codegen
