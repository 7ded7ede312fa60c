drover_library(drover_page SOURCES page_dialect.cc PUBLIC drover_http PRIVATE drover_openai drover_text)

# The page's files are compiled into the daemon as they are.
file(GLOB assets CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/assets
     assets/*.css assets/*.html assets/*.js assets/*.svg)
foreach(asset IN LISTS assets)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS assets/${asset})
  file(READ assets/${asset} text)
  string(APPEND entries "{\"${asset}\", R\"asset(${text})asset\"},\n")
endforeach()
file(CONFIGURE OUTPUT page_assets.inc CONTENT "@entries@" @ONLY)
target_include_directories(drover_page PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
