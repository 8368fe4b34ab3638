file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(allot_wire STATIC ${sources})
target_link_libraries(allot_wire PUBLIC allot_core)
