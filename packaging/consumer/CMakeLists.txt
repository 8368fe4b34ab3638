# A project of somebody else's, for the tests. With FROM_GIT or FROM_FOLDER it builds allot as a part
# of itself; else it finds an installed one.
cmake_minimum_required(VERSION 3.21)
set(LANGUAGE C CACHE STRING "C or CXX")
project(consumer LANGUAGES ${LANGUAGE})

include(FetchContent)
if(FROM_GIT)
    FetchContent_Declare(allot GIT_REPOSITORY ${FROM_GIT} GIT_TAG origin/HEAD)
    FetchContent_MakeAvailable(allot)
elseif(FROM_FOLDER)
    FetchContent_Declare(allot SOURCE_DIR ${FROM_FOLDER})
    FetchContent_MakeAvailable(allot)
else()
    find_package(allot 0.1 REQUIRED)
endif()

set_source_files_properties(consumer.c PROPERTIES LANGUAGE ${LANGUAGE})
foreach(library allot static)
    add_executable(with_${library} consumer.c)
    target_compile_options(with_${library} PRIVATE -Wall -Wextra -Wpedantic -Werror)
    target_link_libraries(with_${library} PRIVATE allot::${library})
endforeach()
