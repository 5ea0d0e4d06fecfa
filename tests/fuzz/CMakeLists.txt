# Only what reads files is built, which halves the wait.
set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${src}/base/*.cc ${src}/job/spec/*.cc ${src}/job/formats/*.cc
     ${src}/job/frameworks/*.cc ${src}/job/metrics/*.cc)
add_executable(readers_fuzzer readers_fuzzer.cc exercise.cc ../unit/support/fake_site.cc
               ../unit/support/jobs.cc ${sources} ${src}/system/os/fd.cc ${src}/system/os/file.cc
               ${src}/system/os/process.cc)
target_include_directories(readers_fuzzer PRIVATE ${src} ${generated} ../unit)
target_link_libraries(readers_fuzzer PRIVATE Boost::headers nlohmann_json::nlohmann_json ${YAML_LIBRARY}
                                             ${CRYPTO_LIBRARY} ${PCRE_LIBRARY} ${CMAKE_DL_LIBS})
target_link_options(readers_fuzzer PRIVATE -fsanitize=fuzzer)

add_executable(packets_fuzzer packets_fuzzer.cc packets.cc ${src}/pool/transport/memory.cc
               ${src}/pool/transport/packet.cc ${src}/system/os/fd.cc)
target_include_directories(packets_fuzzer PRIVATE ${src})
target_link_options(packets_fuzzer PRIVATE -fsanitize=fuzzer)
