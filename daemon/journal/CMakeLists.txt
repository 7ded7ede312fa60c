drover_library(drover_journal SOURCES database.cc exit_record.cc journal.cc
  PUBLIC drover_download drover_proto_state PRIVATE drover_text absl::crc32c SQLite3::SQLite3)
