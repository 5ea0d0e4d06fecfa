cmake_minimum_required(VERSION 3.25)
project(covey VERSION 0.1.0 LANGUAGES CXX ASM)

option(COVEY_TESTS "Build the unit tests" OFF)
option(COVEY_FUZZ "Build the fuzzer; needs Clang" OFF)
option(COVEY_WERROR "Treat warnings as errors" OFF)
option(COVEY_BATCHES "Compile a few files at a time, which makes a full build much quicker" ON)
set(COVEY_BATCH_SIZE 8 CACHE STRING "How many files of a folder are in a batch, at most")
set(COVEY_PYTHON "" CACHE FILEPATH "A Python with nanobind, to build the package for")
option(COVEY_LAYERS "Make one batch of each layer: the quickest full build, the slowest rebuild" OFF)
set(COVEY_SANITIZERS "" CACHE STRING "A value for -fsanitize=")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Designated initialisers leave members at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # False alarms from GCC 12 inside std::string and std::optional.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
endif()
if(COVEY_WERROR)
  add_compile_options(-Werror)
endif()
if(COVEY_SANITIZERS)
  add_compile_options(-fsanitize=${COVEY_SANITIZERS} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${COVEY_SANITIZERS})
  if(NOT COVEY_FUZZ)
    # These guard each use of a pointer, and take a quarter of the time to compile.
    add_compile_options(-fno-sanitize=null,alignment,vptr)
  endif()
endif()

find_package(Boost 1.81 REQUIRED CONFIG)
find_package(CLI11 REQUIRED CONFIG)
find_package(fmt REQUIRED CONFIG)
find_package(nlohmann_json 3.11 REQUIRED CONFIG)
# Static where possible: loading shared libraries would be a large part of a short run.
find_library(YAML_LIBRARY NAMES libyaml.a yaml REQUIRED)
find_library(SQLITE_LIBRARY NAMES libsqlite3.a sqlite3 REQUIRED)
find_library(ARCHIVE_LIBRARY NAMES libarchive.a archive REQUIRED)
find_library(SSL_LIBRARY NAMES libssl.a ssl REQUIRED)
find_library(CRYPTO_LIBRARY NAMES libcrypto.a crypto REQUIRED)
find_library(Z_LIBRARY NAMES libz.a z REQUIRED)
find_library(PCRE_LIBRARY NAMES libpcre2-8.a pcre2-8 REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
configure_file(src/base/version.h.in ${generated}/base/version.h @ONLY)
# Each becomes NAME_text.h, which holds a string literal.
file(GLOB probe_files RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS src/runtime/agent/probe/*.py)
foreach(file docs/openapi.yaml ${probe_files} src/runtime/agent/warm_parent.py src/cli/schema.yaml)
  get_filename_component(name ${file} NAME_WE)
  file(READ ${file} text)
  file(CONFIGURE OUTPUT ${generated}/${name}_text.h CONTENT "R\"embedded(@text@)embedded\"" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()

# What `covey init` writes: for each example, its job file and then its script.
foreach(script pytorch/train tensorflow/mirrored mpi/app xgboost/train jax/train ray/driver actors/train hello/train)
  get_filename_component(example ${script} DIRECTORY)
  foreach(file examples/${example}/job.yaml examples/${script}.py)
    get_filename_component(name ${file} NAME)
    file(READ ${file} text)
    string(APPEND starters "{\"${example}\", \"${name}\", R\"embedded(${text})embedded\"},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
endforeach()
file(CONFIGURE OUTPUT ${generated}/starters_text.h CONTENT "@starters@" @ONLY)

# Folders of src/, with their subfolders, that use the same headers. The first that matches counts.
# A program links a layer whole, so keep the server and the operator apart from the agent.
set(layers "base|system" "job/(frameworks|metrics|spec)|core/(diagnosis|lifecycle)"
           "job/formats" "runtime" "targets/(host|nodes)" "targets/kubernetes/(api|pods|run)"
           "targets/kubernetes/operator|core/simulation" "targets" "core/scheduler|server" "pool" "cli")

# Most of a file's time goes into the same headers. So names in anonymous namespaces have to differ
# within a layer.
function(compile_in_batches target size)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${COVEY_BATCHES} UNITY_BUILD_MODE GROUP)
  get_target_property(files ${target} SOURCES)
  foreach(file IN LISTS files)
    get_filename_component(folder ${file} DIRECTORY)
    string(REPLACE "${PROJECT_SOURCE_DIR}/" "" folder ${folder})
    string(MAKE_C_IDENTIFIER ${folder} folder)
    math(EXPR count_${folder} "0${count_${folder}} + 1")
    math(EXPR batch "(${count_${folder}} - 1) / ${size}")
    if(COVEY_LAYERS)
      set(batch 0)
      string(REPLACE "${PROJECT_SOURCE_DIR}/" "" path ${file})
      foreach(layer IN LISTS layers)
        if(path MATCHES "^src/(${layer})/")
          string(MAKE_C_IDENTIFIER ${layer} folder)
          break()
        endif()
      endforeach()
    endif()
    set_source_files_properties(${file} PROPERTIES UNITY_GROUP ${folder}_${batch})
  endforeach()
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
list(FILTER sources EXCLUDE REGEX "src/(cli|programs)/")
add_library(covey_core STATIC ${sources})
compile_in_batches(covey_core ${COVEY_BATCH_SIZE})
target_include_directories(covey_core PUBLIC src ${generated})
target_include_directories(covey_core SYSTEM PUBLIC
                           $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(covey_core
                      PUBLIC nlohmann_json::nlohmann_json
                      PRIVATE Boost::headers ${YAML_LIBRARY} ${SQLITE_LIBRARY}
                              ${ARCHIVE_LIBRARY} ${SSL_LIBRARY} ${CRYPTO_LIBRARY} ${Z_LIBRARY}
                              ${PCRE_LIBRARY} ${CMAKE_DL_LIBS})
# Also drops libarchive's other formats, whose libraries are not linked.
target_link_options(covey_core INTERFACE -Wl,--gc-sections)

# Apart, so that the unit tests do not wait for it.
file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS src/cli/*.cc)
add_library(covey_commands OBJECT ${command_sources})
compile_in_batches(covey_commands ${COVEY_BATCH_SIZE})
target_link_libraries(covey_commands PUBLIC covey_core PRIVATE CLI11::CLI11)
set(parts_of_covey covey_commands)

# A program that links the library covey_NAME_bytes has the file from covey_NAME_begin to covey_NAME_end.
function(embed name path)
  configure_file(src/programs/embedded.S.in ${generated}/${name}.S @ONLY)
  set_source_files_properties(${generated}/${name}.S PROPERTIES OBJECT_DEPENDS ${path})
  add_library(covey_${name}_bytes OBJECT ${generated}/${name}.S)
endfunction()

# The dashboard. scripts/web.sh makes its files, with packages from npm.
if(SKBUILD)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/web.sh COMMAND_ERROR_IS_FATAL ANY)
endif()
file(GLOB web_files CONFIGURE_DEPENDS web/dist/*)
foreach(file IN LISTS web_files)
  get_filename_component(name ${file} NAME)
  string(MAKE_C_IDENTIFIER ${name} name)
  embed(${name} ${file})
  list(APPEND parts_of_covey covey_${name}_bytes)
endforeach()
if(NOT web_files AND NOT COVEY_SANITIZERS)
  message(STATUS "web/dist is empty, so this build has no dashboard; scripts/web.sh makes it")
endif()

add_library(covey_name_services OBJECT src/programs/own_name_services.cc)
function(link_statically target)
  target_link_libraries(${target} PRIVATE covey_name_services)
  # The linker warns of name services and dlopen, which these programs do without.
  target_link_options(${target} PRIVATE -static -s -Wl,--no-warnings)
endfunction()

# A static program that runs in any image, for whatever has to upload it.
function(add_pod_program name)
  add_executable(covey-${name} src/programs/${name}.cc)
  target_link_libraries(covey-${name} PRIVATE covey_core)
  if(COVEY_SANITIZERS)
    set_target_properties(covey-${name} PROPERTIES EXCLUDE_FROM_ALL ON)
    return()
  endif()
  link_statically(covey-${name})
  embed(${name} ${PROJECT_BINARY_DIR}/covey-${name})
  add_dependencies(covey_${name}_bytes covey-${name})
endfunction()
add_pod_program(agent)
add_pod_program(supervisor)

add_executable(covey)
add_library(covey_linked_jsonnet OBJECT EXCLUDE_FROM_ALL src/programs/linked_jsonnet.cc)
if(COVEY_SANITIZERS)
  target_sources(covey PRIVATE src/programs/sanitizer_options.cc)
  target_compile_definitions(covey PRIVATE COVEY_REPORTS="${PROJECT_BINARY_DIR}/sanitizer")
else()
  target_link_libraries(covey-supervisor PRIVATE covey_agent_bytes)
  list(APPEND parts_of_covey covey_agent_bytes covey_supervisor_bytes)
  # The C library stays shared, for NVML and the machine's name services.
  target_link_options(covey PRIVATE -static-libstdc++ -static-libgcc)

  # The tarball's, for machines with an older C library.
  add_executable(covey-static EXCLUDE_FROM_ALL)
  target_link_libraries(covey-static PRIVATE ${parts_of_covey} covey_linked_jsonnet -l:libjsonnet.a)
  link_statically(covey-static)
endif()
target_link_libraries(covey PRIVATE ${parts_of_covey})

if(SKBUILD)
  install(TARGETS covey DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS covey)
  install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/covey)
  install(DIRECTORY deploy docs examples DESTINATION share/doc/covey USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
  function(install_printed path)
    set(file ${PROJECT_BINARY_DIR}/printed/${path})
    get_filename_component(folder ${path} DIRECTORY)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/printed/${folder})
    add_custom_command(TARGET covey POST_BUILD COMMAND covey ${ARGN} > ${file})
    install(FILES ${file} DESTINATION share/${folder})
  endfunction()
  if(NOT COVEY_SANITIZERS)
    install_printed(man/man1/covey.1 man)
    install_printed(bash-completion/completions/covey completion bash)
    install_printed(zsh/site-functions/_covey completion zsh)
    install_printed(fish/vendor_completions.d/covey.fish completion fish)
    install_printed(covey/job.schema.json schema)
  endif()
endif()

if(COVEY_PYTHON)
  set(Python_EXECUTABLE ${COVEY_PYTHON})
endif()
if(SKBUILD OR COVEY_PYTHON)
  add_subdirectory(python)
endif()

if(COVEY_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
if(COVEY_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
