find_library(CSV_LIBRARY csv REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(allot-sim ${sources})
target_link_libraries(allot-sim PRIVATE allot_cluster allot_yaml
                      ${CSV_LIBRARY})
