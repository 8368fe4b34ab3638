# Each line of pages.txt names a page of docs/, and the name, section and summary of its man page.
find_program(SCDOC scdoc)
if(NOT SCDOC)
    message(WARNING "scdoc was not found, so no man pages will be built")
    return()
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pages.txt)
file(STRINGS pages.txt lines)
foreach(line ${lines})
    string(REGEX MATCH "^([^ ]+) +([^ ]+) +([0-9])" fields "${line}")
    set(source ${PROJECT_SOURCE_DIR}/docs/${CMAKE_MATCH_1}.md)
    set(page ${CMAKE_CURRENT_BINARY_DIR}/${CMAKE_MATCH_2}.${CMAKE_MATCH_3}.gz)
    add_custom_command(OUTPUT ${page}
                       COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-page ${source} ${page}
                       DEPENDS ${source} make-page scdoc.awk pages.txt VERBATIM)
    list(APPEND pages ${page})
    install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${CMAKE_MATCH_3})
endforeach()
add_custom_target(man_pages ALL DEPENDS ${pages})
