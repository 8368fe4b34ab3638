pkg_check_modules(PEERS REQUIRED IMPORTED_TARGET hiredis libpq libevent jansson)

file(GLOB lockers CONFIGURE_DEPENDS lockers/*.c)
add_executable(bench-load load.c ${lockers})
target_link_libraries(bench-load PRIVATE allot_shared PkgConfig::PEERS db)

add_executable(bench-replay replay.c)
target_link_libraries(bench-replay PRIVATE allot_shared Threads::Threads)

add_executable(bench-scale scale.c)
target_link_libraries(bench-scale PRIVATE allot_core)
