# Installs the library, and builds and runs the README's first program as an outside project.
set(work ${BUILD}/tests/package)
file(REMOVE_RECURSE ${work})
file(COPY ${CMAKE_CURRENT_LIST_DIR}/CMakeLists.txt DESTINATION ${work}/source)
file(READ ${SOURCE}/README.md readme)
string(REGEX MATCH "```cpp\n([^`]*)```" _ "${readme}")
file(WRITE ${work}/source/main.cpp "${CMAKE_MATCH_1}")

function(run)
  execute_process(COMMAND ${ARGV} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${work}/prefix)
run(${CMAKE_COMMAND} -S ${work}/source -B ${work}/build -DCMAKE_PREFIX_PATH=${work}/prefix
  -DCMAKE_CXX_COMPILER=${COMPILER} "-DCMAKE_CXX_FLAGS=${FLAGS}")
run(${CMAKE_COMMAND} --build ${work}/build)
run(${work}/build/outside)
string(FIND "${readme}" "```text\n${output}```" position)
if(position EQUAL -1)
  message(FATAL_ERROR "The README does not show what its program prints:\n${output}")
endif()

run(nm --dynamic --defined-only --demangle --just-symbols ${BUILD}/src/libgradfuse.so)
string(REGEX REPLACE "(^|\n)(typeinfo for |typeinfo name for |vtable for )?gradfuse::[^\n]*" "" others "${output}")
if(NOT others STREQUAL "\n" OR output MATCHES "detail::native|llvm")
  message(FATAL_ERROR "The library exports more than its public symbols:\n${others}")
endif()

# As part of a project that has tests of its own, it needs no test, benchmark or command-line package.
run(${CMAKE_COMMAND} -S ${work}/source -B ${work}/fetched -DSOURCE=${SOURCE} -DBUILD_TESTING=ON
  -DCMAKE_DISABLE_FIND_PACKAGE_GTest=ON -DCMAKE_DISABLE_FIND_PACKAGE_benchmark=ON
  -DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON --no-warn-unused-cli)
