# Extra files that `cmake --install` installs for operators. build.sh packages the installed tree.
install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME drover)
install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME droverd)
install(DIRECTORY ../../docs/ ../../deploy ../../client/examples
        DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/drover PATTERN packaging EXCLUDE)
install(FILES ../../CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/drover)
install(FILES ../../LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/drover RENAME copyright)

if(DROVER_LLAMA)
  add_library(no_blas SHARED EXCLUDE_FROM_ALL no_blas.cc)
endif()
