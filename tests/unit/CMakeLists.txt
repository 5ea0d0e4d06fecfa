find_package(GTest REQUIRED CONFIG)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(covey_unit_tests ${sources})
target_include_directories(covey_unit_tests PRIVATE .)
target_link_libraries(covey_unit_tests PRIVATE covey_core GTest::gtest_main ${RAPIDCHECK_LIBRARY})

add_test(NAME unit COMMAND covey_unit_tests --gtest_brief=1)
