drover_library(drover_download SOURCES files.cc http.cc meter.cc PUBLIC drover_process
  PRIVATE drover_text CURL::libcurl indicators::indicators OpenSSL::Crypto)
