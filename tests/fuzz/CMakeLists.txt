# Only what reads files is built, which halves the wait.
set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${src}/base/*.cc ${src}/spec/*.cc ${src}/formats/*.cc
     ${src}/frameworks/*.cc ${src}/convert/*.cc)
add_executable(readers_fuzzer readers_fuzzer.cc exercise.cc ../unit/support/fake_site.cc
               ../unit/support/jobs.cc ${sources} ${src}/os/fd.cc ${src}/os/file.cc
               ${src}/os/process.cc)
target_include_directories(readers_fuzzer PRIVATE ${src} ../unit)
target_link_libraries(readers_fuzzer PRIVATE nlohmann_json::nlohmann_json ${YAML_LIBRARY}
                                             ${CRYPTO_LIBRARY} ${CMAKE_DL_LIBS})
target_link_options(readers_fuzzer PRIVATE -fsanitize=fuzzer)
