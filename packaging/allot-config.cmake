# find_package(allot) gives the targets allot::allot (shared) and allot::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/allot-targets.cmake)
