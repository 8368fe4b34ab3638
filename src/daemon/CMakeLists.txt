pkg_check_modules(DAEMON_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL
                  libevent libevent_openssl sqlite3 openssl libxcrypt)

file(GLOB sources CONFIGURE_DEPENDS *.c page/*.c cluster/*.c)
add_library(allot_daemon OBJECT ${sources})
target_link_libraries(allot_daemon PUBLIC allot_client allot_cluster allot_wire allot_format
                      PkgConfig::DAEMON_LIBRARIES Threads::Threads)

add_executable(allotd)
target_link_libraries(allotd PRIVATE allot_daemon)
