#include <gradfuse/detail/output_file.h>

#include "compiler/whole_capture.h"
#include "export/c_header.h"

namespace gradfuse {

using namespace detail;

namespace {

cpu::Procedure procedure_for(const std::string& name, const Overload& overload) {
  cpu::Procedure procedure{
      overload.symbols(), overload.argument_types(), overload.cases[0].result_types(), {}};
  for (const ProgramCase& each : overload.cases) {
    procedure.cases.push_back(standalone_case(name, each.graph(), each.feeds));
    procedure.cases.back().guards = each.guards;
  }
  return procedure;
}

}  // namespace

void ExportedProgram::emit_object(const std::filesystem::path& path,
                                  const EmitOptions& options) const {
  const OpScope op("emit_object", Location());
  const std::filesystem::path header_path = std::filesystem::path(path).replace_extension(".h");
  if (header_path == path)
    fail("the header goes beside the object, whose path must not end in .h, but got {}",
         path.string());
  const std::vector<NamedOverload> functions =
      name_functions(options.name.empty() ? path.stem().string() : options.name, state_of(*this));
  const codegen::Target target = codegen::emission_target(options.triple, options.cpu);
  std::vector<std::pair<std::string, cpu::Procedure>> procedures;
  for (const auto& [name, overload] : functions)
    procedures.emplace_back(name, procedure_for(name, *overload));
  const std::string code = cpu::emit_procedures(procedures, target);

  // The object and the header have to agree, so neither replaces an existing file until both have
  // been written.
  OutputFile object(path), header(header_path);
  object.write(code);
  header.write(c_header(functions, fmt::format("{} on {}", target.cpu, target.triple)));
  const auto check = [](const std::filesystem::path& file, std::error_code error) {
    if (error) fail<FormatError>("{} cannot be written: {}", file.string(), error.message());
  };
  check(path, object.close(OutputFile::Durability::OnDisk));
  check(header_path, header.commit(OutputFile::Durability::OnDisk));
  check(path, object.commit(OutputFile::Durability::OnDisk));
}

}  // namespace gradfuse
