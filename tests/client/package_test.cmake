# Installs the build, and builds and runs the example against what was installed.
set(work ${BUILD}/tests/package)
file(REMOVE_RECURSE ${work})
execute_process(COMMAND ${CMAKE_COMMAND} --install ${BUILD} --prefix ${work}/prefix
                OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${CMAKE_COMMAND} -S ${SOURCE} -B ${work}/build -G ${GENERATOR}
                        -DCMAKE_MAKE_PROGRAM=${MAKE} -DCMAKE_CXX_COMPILER=${COMPILER}
                        -DCMAKE_C_COMPILER=${C_COMPILER} "-DCMAKE_PREFIX_PATH=${work}/prefix;${PREFIXES}"
                COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${CMAKE_COMMAND} --build ${work}/build COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${work}/prefix/bin/droverd --version COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${CMAKE_COMMAND} -E env DROVER_SERVER=unix:/nonexistent/drover.sock ${work}/build/chat
                ERROR_VARIABLE said)
if(NOT said MATCHES "no connection to a daemon at unix:/nonexistent/drover.sock.*retryable")
  message(FATAL_ERROR "the example said: ${said}")
endif()
