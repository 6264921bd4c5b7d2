#include <llvm-c/Analysis.h>

#include "codegen/llvm/emitter.h"
#include "codegen/llvm/handles.h"
#include "codegen/llvm/machine_code.h"
#include "codegen/llvm/translate.h"
#include "core/diagnostics.h"
#include "platform/mutex.h"

namespace gradfuse::detail::codegen {
namespace {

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
  const bool invalid = LLVMVerifyModule(module.get(), LLVMReturnStatusAction, &problem) != 0;
  if (const std::string message = take_message(problem); invalid) {
    fail("internal error: a kernel is not valid LLVM IR: {}", message);
  }
  return emit_module(module.get(), target, form);
}

}  // namespace gradfuse::detail::codegen
