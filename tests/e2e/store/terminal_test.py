"""Types into `drover run` on a pseudo-terminal. commands_test.cc checks what the daemon got."""

import os
import pty
import select
import termios
import time
from pathlib import Path

UP, START_OF_LINE = "\x1b[A", "\x01"


def awaits_a_key(pid, terminal):
    # The kernel edits keys until libedit has the terminal, and libedit misses a Ctrl-C that arrives
    # between an echo and its next read.
    raw = not termios.tcgetattr(terminal)[3] & termios.ICANON
    return raw and "State:\tS" in Path(f"/proc/{pid}/status").read_text()


def converse(turns):
    pid, terminal = pty.fork()
    if pid == 0:
        os.execvpe("drover", ["drover", "run", "a"], {**os.environ, "TERM": "xterm", "LANG": "C"})
    for awaited, typed in turns:
        seen = b""
        deadline = time.monotonic() + 60
        while awaited.encode() not in seen or not awaits_a_key(pid, terminal):
            assert time.monotonic() < deadline, (awaited, seen)
            if select.select([terminal], [], [], 0.05)[0]:
                seen += os.read(terminal, 4096)
        os.write(terminal, typed.encode())
    assert os.waitpid(pid, 0)[1] == 0


converse([("> ", f"Köln{START_OF_LINE}Grüße, \r"), ("reply", "\x04")])
converse(
    [
        ("> ", "discarded"),
        ("discarded", "\x03"),
        ("^C", f"{UP} again\r"),
        ("reply", "/hlep\r"),
        ("no command /hlep", "/help\r"),
        ("/clear", '"""one\r'),
        ("\n. ", 'two"""\r'),
        ("reply", "/bye\r"),
    ]
)
