# Each library has the full path of Apple's as its soname. Once it is preloaded, the loader answers
# a dlopen() of that path with it. They are loaded into any child too, so they have no sanitizer.
function(apple_double target soname source)
  add_library(${target} SHARED ${source})
  set_target_properties(${target} PROPERTIES NO_SONAME ON)
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all LINKER:-soname,${soname})
endfunction()

apple_double(foundation_double
  /System/Library/Frameworks/CoreFoundation.framework/CoreFoundation foundation.c)
apple_double(ioreport_double /usr/lib/libIOReport.dylib ioreport.c)
apple_double(ioreport_double_changed /usr/lib/libIOReport.dylib ioreport.c)
target_compile_definitions(ioreport_double_changed PRIVATE
  IOReportCreateSamples=IOReportCreateSamples2)
