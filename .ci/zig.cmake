# A toolchain for .ci/cross. It takes ZIG (the program) and ZIG_TARGET.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG ZIG_TARGET)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
if(ZIG_TARGET MATCHES macos)
  set(CMAKE_SYSTEM_NAME Darwin)
  set(CMAKE_SYSTEM_VERSION 22)
  set(CMAKE_INSTALL_NAME_TOOL /bin/false) # CMake insists on one, for installing.
  # zig makes no bundles. Reading this file again puts the flag after the platform's own.
  set(CMAKE_SHARED_MODULE_CREATE_C_FLAGS -shared)
  set(CMAKE_USER_MAKE_RULES_OVERRIDE_C ${CMAKE_CURRENT_LIST_FILE})
else()
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_LINKER aarch64-linux-gnu-ld)
  set(CMAKE_OBJCOPY aarch64-linux-gnu-objcopy CACHE FILEPATH "")
endif()

if(NOT CMAKE_C_COMPILER)
  set(CMAKE_C_COMPILER ${ZIG} cc -target ${ZIG_TARGET})
endif()
set(CMAKE_C_ARCHIVE_CREATE "${ZIG} ar qcs <TARGET> <OBJECTS>")
set(CMAKE_C_ARCHIVE_FINISH "")
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)

set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
