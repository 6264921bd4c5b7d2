#pragma once

#include <gradfuse/detail/function_ref.h>

#include <span>
#include <string_view>
#include <vector>

#include "codegen/llvm/handles.h"
#include "codegen/loop/loop_ir.h"
#include "codegen/target.h"

namespace gradfuse::detail::codegen {

/// Writes one LLVM function. It has what takes more than one call to the C API: types, constants,
/// intrinsics, and the memory accesses that leave lanes out.
class FunctionWriter {
 public:
  using Ref = LLVMValueRef;

  FunctionWriter(LLVMModuleRef module, const std::string& name,
                 std::span<const loop::Scalar> parameters, std::optional<loop::Scalar> result,
                 const Target& target);

  LLVMBuilderRef builder() const { return builder_.get(); }
  Ref function() const { return function_; }
  LLVMBasicBlockRef new_block() const;
  LLVMTypeRef type(loop::Type type) const;
  LLVMTypeRef function_type(std::vector<LLVMTypeRef> parameters,
                            std::optional<loop::Scalar> result = {}) const;

  Ref integer(int64_t value, loop::Scalar scalar = loop::Scalar::I64) const;
  Ref integers(std::span<const int64_t> values, loop::Scalar scalar) const;
  Ref lane_index(loop::Type type) const;
  Ref splat(Ref scalar, int lanes) const;
  Ref intrinsic(std::string_view name, std::vector<LLVMTypeRef> overloads,
                std::vector<Ref> arguments) const;
  Ref offset(Ref pointer, Ref index, int64_t element_bytes) const;

  /// As the loop IR's instructions of these names. `active` may be null.
  Ref load(Ref pointer, loop::Type type, Ref active) const;
  void store(Ref pointer, Ref value, loop::Type type, Ref active) const;
  void store_first(Ref pointer, Ref value, Ref mask, int lanes) const;
  Ref library(loop::LibraryFunction function, loop::Type type, std::span<const Ref> operands) const;
  Ref use_usual_floats() const;
  void restore_floats(Ref state) const;

 private:
  bool is_x86() const { return target_.triple.starts_with("x86_64"); }
  Ref usual_floats(Ref state) const;
  /// Changes the floating-point control state from `from` to `to`. It skips the write if they are
  /// equal, since writing that register stalls some processors.
  void change_floats(Ref from, Ref to) const;
  Ref mask(Ref active, int lanes) const;
  /// Calls a masked load, store or gather. `pointer` is the index of the address in `arguments`.
  Ref masked_access(std::string_view name, LLVMTypeRef vector, std::vector<Ref> arguments,
                    unsigned pointer, loop::Scalar scalar) const;
  /// How many lanes are active, if that is a small constant, or else 0.
  static int known_lanes(Ref active);
  bool has_masks(loop::Type type) const;
  Ref stack_slot(LLVMTypeRef type) const;
  Ref spill(Ref value) const;
  void add_attribute(Ref function, std::string_view name) const;
  /// A mask's lanes, as the bits of an integer.
  Ref mask_bits(Ref mask, int lanes) const;
  Ref plain_load(Ref pointer, loop::Type type) const;
  void plain_store(Ref pointer, Ref value) const;
  /// Returns the merged value, if the branches give one.
  Ref branch(Ref condition, FunctionRef<Ref()> usually, FunctionRef<Ref()> otherwise) const;
  Ref branch_on_tail(Ref active, int lanes, FunctionRef<Ref()> whole,
                     FunctionRef<Ref()> tail) const;
  /// These emit a real loop over the first `count` lanes. `count` must be at least one.
  void for_each_lane(Ref count, FunctionRef<void(Ref)> body) const;
  void copy_lanes(Ref count, loop::Scalar scalar, Ref from, FunctionRef<Ref(Ref)> to) const;

  LLVMModuleRef module_;
  LLVMContextRef context_;
  Owned<LLVMBuilderRef, LLVMDisposeBuilder> builder_;
  Ref function_;
  const Target& target_;
};

}  // namespace gradfuse::detail::codegen
