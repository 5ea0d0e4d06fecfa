# The extension module. In a build directory, python/ is a package that can be imported as it is.

find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 2 CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS native/*.cc)
if(COVEY_SANITIZERS)
  # Never built here. It tells clang-tidy how the files are compiled.
  add_library(covey_bindings OBJECT EXCLUDE_FROM_ALL ${bindings})
  compile_in_batches(covey_bindings ${COVEY_BATCH_SIZE})
  target_link_libraries(covey_bindings PRIVATE covey_core Python::Module)
  target_include_directories(covey_bindings SYSTEM PRIVATE ${NB_DIR}/include)
  return()
endif()

# Compiled again, because a shared library needs position-independent code.
set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB transport CONFIGURE_DEPENDS ${src}/pool/transport/*.cc ${src}/pool/lines/*.cc)
# STABLE_ABI has no effect before Python 3.12.
nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${bindings} ${transport}
                    ${src}/base/format.cc ${src}/base/sha256.cc ${src}/base/text.cc
                    ${src}/system/http/psk_session.cc ${src}/system/http/tcp.cc ${src}/system/os/fd.cc)
set(package ${PROJECT_BINARY_DIR}/python/covey)
set_target_properties(_native PROPERTIES UNITY_BUILD ${COVEY_BATCHES} UNITY_BUILD_BATCH_SIZE 0
                                         LIBRARY_OUTPUT_DIRECTORY ${package})
get_target_property(nanobind_library _native LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX ^nanobind)
target_compile_options(${nanobind_library} PRIVATE -w)
target_compile_definitions(_native PRIVATE OPENSSL_SUPPRESS_DEPRECATED=)
target_include_directories(_native PRIVATE ${src})
target_include_directories(_native SYSTEM PRIVATE
                           $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(_native PRIVATE ${SSL_LIBRARY} ${CRYPTO_LIBRARY})
# Python may have loaded another OpenSSL.
target_link_options(_native PRIVATE -Wl,--exclude-libs,ALL -Wl,-Bsymbolic)

if(SKBUILD)
  install(TARGETS _native DESTINATION covey)
else()
  file(MAKE_DIRECTORY ${package})
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/covey covey/*.py*)
  foreach(entry IN LISTS entries ITEMS jobs parl remote)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/covey/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/hydra_plugins
       ${PROJECT_BINARY_DIR}/python/hydra_plugins SYMBOLIC)
endif()
