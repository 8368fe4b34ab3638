add_library(allot_base STATIC buffer.c failure.c memory.c table.c text.c tree.c)
target_link_libraries(allot_base PUBLIC m)
