# For the benchmarks, and for more seeds than the unit tests try.
add_executable(covey-simulation EXCLUDE_FROM_ALL main.cc cluster.cc workflows.cc)
target_include_directories(covey-simulation PRIVATE .. ../unit)
target_link_libraries(covey-simulation PRIVATE covey_core)
