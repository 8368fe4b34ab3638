pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Linked ahead of allot_base, it takes the place of base/memory.c.
add_library(failing_memory OBJECT support/failing_memory.c)
target_include_directories(failing_memory PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

add_library(test_daemon OBJECT support/daemon.c)
target_include_directories(test_daemon PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_daemon PRIVATE ALLOTD_PATH="$<TARGET_FILE:allotd>")

set(libraries allot_client allot_wire allot_cluster allot_yaml allot_format allot_core)
file(GLOB tests CONFIGURE_DEPENDS *_test.c)
foreach(source ${tests})
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE failing_memory PkgConfig::CMOCKA Threads::Threads)
    if(name MATCHES "^library_")
        target_link_libraries(${name} PRIVATE test_daemon)
        add_dependencies(${name} allotd)
    endif()
    target_link_libraries(${name} PRIVATE ${libraries})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_test(NAME ${name} COMMAND ${name})
endforeach()
