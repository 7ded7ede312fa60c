"""A daemon and a browser for each test of the status page. page_test.cc sets the environment."""

import http.client
import http.server
import os
import pathlib
import re
import subprocess
import threading
import time
import unittest

from playwright.sync_api import expect, sync_playwright

FOLDER = pathlib.Path(os.environ["FAULT_DIR"])
# A host of its own, so that no other test takes the port while the daemon restarts.
HOST = "127.0.10.1"
PATIENCE_SECONDS = 30
STDERR_LINE = "<img src=x onerror=alert(3)> on stderr"

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never held")
        time.sleep(0.01)
    return result


def model(file, name, more=""):
    return f"[[model]]\nsource = '{file}.gguf'\nname = '{name}'\n{more}\n"


class PageTest(unittest.TestCase):
    def setUp(self):
        playwright = self.enterContext(sync_playwright())
        browser = playwright.chromium.launch(
            executable_path=os.environ["CHROMIUM"],
            args=["--no-proxy-server", f"--host-resolver-rules=MAP box.test {HOST}"],
        )
        self.page = self.enterContext(browser).new_page()
        # Uncaught errors, scripts that were injected, and breaches of the content security policy.
        self.problems = []
        self.page.on("pageerror", self.problems.append)
        self.page.on("dialog", lambda dialog: self.problems.append(dialog.message))
        self.page.on("console", lambda line: "Policy" in line.text and self.problems.append(line))
        self.address = f"{HOST}:0"

    def tearDown(self):
        self.assertEqual(self.problems, [])

    def start_daemon(self, models, settings=""):
        """Starts droverd on the faulty worker. A later daemon gets the same address."""
        worker = FOLDER / "worker"
        worker.write_text(f'#!/bin/sh\necho "{STDERR_LINE}" >&2\nexec "$FAULTY_WORKER" "$@"\n')
        worker.chmod(0o700)
        config = FOLDER / "drover.toml"
        config.write_text(
            f"store = 'store'\nworker_program = '{worker}'\n{settings}\n"
            f"[[device]]\nname = 'cpu0'\nthreads = 1\n{models}"
        )
        log = FOLDER / "log"
        flags = ["--config", config, "--grpc", "127.0.0.1:0", "--http", self.address]
        with log.open("w") as output:
            self.daemon = subprocess.Popen(
                [os.environ["DROVERD"], *flags], stdout=output, stderr=output
            )
        self.addCleanup(self.daemon.wait)
        self.addCleanup(self.daemon.kill)
        self.address = wait_until(lambda: re.search(r"served on (\S+)\n", log.read_text()))[1]

    def start_proxy(self, prefix):
        """Serves the daemon under a path prefix and another Host, and returns the proxy's URL."""
        backend = self.address

        class Handler(http.server.BaseHTTPRequestHandler):
            def forward(self):
                if not self.path.startswith(prefix + "/"):
                    return self.send_error(404)
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                del self.headers["Host"]
                connection = http.client.HTTPConnection(backend, timeout=PATIENCE_SECONDS)
                connection.request(self.command, self.path[len(prefix) :], body, self.headers)
                reply = connection.getresponse()
                self.send_response(reply.status)
                self.send_header("Content-Type", reply.headers["Content-Type"])
                self.end_headers()
                self.wfile.write(reply.read())
                connection.close()

            do_GET = do_POST = forward

            def log_message(self, *_):
                pass

        proxy = self.enterContext(http.server.ThreadingHTTPServer((HOST, 0), Handler))
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        self.addCleanup(proxy.shutdown)
        return f"http://{HOST}:{proxy.server_port}"

    def open(self, host=HOST):
        self.page.goto(f"http://{self.address.replace(HOST, host)}/")

    def shows(self, selector, text):
        expect(self.page.locator(selector)).to_be_visible()
        expect(self.page.locator(selector)).to_contain_text(text)

    def send(self, text):
        self.page.fill("#chat-text", text)
        self.page.press("#chat-text", "Enter")
