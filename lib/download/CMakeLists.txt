drover_library(drover_download SOURCES digest.cc files.cc http.cc meter.cc PUBLIC drover_process
  PRIVATE drover_text CURL::libcurl indicators::indicators OpenSSL::Crypto)
target_include_directories(drover_download SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
