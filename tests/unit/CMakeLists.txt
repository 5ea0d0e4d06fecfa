find_package(GTest REQUIRED CONFIG)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(covey_unit_tests ${sources} ../fuzz/exercise.cc ../fuzz/packets.cc
               ../simulation/cluster.cc ../simulation/workflows.cc)
compile_in_batches(covey_unit_tests 4)
target_compile_definitions(covey_unit_tests PRIVATE COVEY_SEEDS="${PROJECT_SOURCE_DIR}/tests/fuzz/seeds")
target_include_directories(covey_unit_tests PRIVATE . .. ../fuzz)
target_link_libraries(covey_unit_tests PRIVATE covey_core GTest::gtest_main ${RAPIDCHECK_LIBRARY})

add_test(NAME unit COMMAND covey_unit_tests --gtest_brief=1)

# Never built here; it tells clang-tidy how the fuzzers' entry points are compiled.
add_library(fuzzer_entry OBJECT EXCLUDE_FROM_ALL ../fuzz/readers_fuzzer.cc ../fuzz/packets_fuzzer.cc)
target_link_libraries(fuzzer_entry PRIVATE covey_core)
