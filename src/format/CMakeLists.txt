# A program whose start must be quick sets the property LOADS_ONLY_LIBC, and gets the archives.
find_library(JANSSON_ARCHIVE NAMES libjansson.a jansson REQUIRED)
find_library(YAML_ARCHIVE NAMES libyaml.a yaml REQUIRED)
set(wants_archives $<BOOL:$<TARGET_PROPERTY:LOADS_ONLY_LIBC>>)

file(GLOB sources CONFIGURE_DEPENDS *.c)
file(GLOB yaml_sources CONFIGURE_DEPENDS yaml_*.c)
list(REMOVE_ITEM sources ${yaml_sources})

add_library(allot_format STATIC ${sources})
target_link_libraries(allot_format PUBLIC allot_core
                      INTERFACE $<IF:${wants_archives},${JANSSON_ARCHIVE},jansson>)

# Apart, so that liballot does without libyaml.
add_library(allot_yaml STATIC ${yaml_sources})
target_link_libraries(allot_yaml PUBLIC allot_format
                      INTERFACE $<IF:${wants_archives},${YAML_ARCHIVE},yaml>)
