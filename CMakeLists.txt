cmake_minimum_required(VERSION 3.25)
project(covey VERSION 0.1.0 LANGUAGES CXX)

option(COVEY_TESTS "Build the unit tests" OFF)
option(COVEY_FUZZ "Build the fuzzer; needs Clang" OFF)
option(COVEY_WERROR "Treat warnings as errors" OFF)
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
endif()

find_package(Boost 1.81 REQUIRED CONFIG)
find_package(CLI11 REQUIRED CONFIG)
find_package(fmt REQUIRED CONFIG)
find_package(nlohmann_json 3.11 REQUIRED CONFIG)
# Static where possible: loading shared libraries would be a large part of a short run.
find_library(YAML_LIBRARY NAMES libyaml.a yaml REQUIRED)
find_library(SQLITE_LIBRARY NAMES libsqlite3.a sqlite3 REQUIRED)
find_library(ZLIB_LIBRARY NAMES libz.a z REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
list(FILTER sources EXCLUDE REGEX "src/cli/main\\.cc$")
add_library(covey_core STATIC ${sources})
target_include_directories(covey_core PUBLIC src)
target_include_directories(covey_core SYSTEM PUBLIC
                           $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(covey_core
                      PUBLIC nlohmann_json::nlohmann_json
                      PRIVATE Boost::headers CLI11::CLI11 ${YAML_LIBRARY} ${SQLITE_LIBRARY}
                              ${ZLIB_LIBRARY} ${CMAKE_DL_LIBS})

add_executable(covey src/cli/main.cc)
target_compile_definitions(covey PRIVATE COVEY_VERSION="${PROJECT_VERSION}")
target_link_libraries(covey PRIVATE covey_core)
if(NOT COVEY_SANITIZERS)
  # The C library stays shared, for NVML's sake.
  target_link_options(covey PRIVATE -static-libstdc++ -static-libgcc -Wl,--gc-sections)
endif()
install(TARGETS covey)

if(COVEY_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
if(COVEY_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
