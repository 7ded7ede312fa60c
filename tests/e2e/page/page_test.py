"""The status page in headless Chromium. page_test.cc writes the models, and runs each class."""

import os
import re
import signal
import unittest

from harness import FOLDER, STDERR_LINE, PageTest, expect, model, wait_until

REPLY = "One two three <img src=x onerror=alert(1)> five six <script>alert(2)</script> &amp; end"
LAST_REPLY = ".assistant:last-child"


class Crash(PageTest):
    def test_a_reply_survives_a_kill_and_hostile_text_stays_text(self):
        name = "<img src=x onerror=alert(4)>"
        self.start_daemon(model("scripted", name))
        self.open()
        self.shows("#health", "Healthy")
        self.shows("#models li", name)
        self.shows("#crashes", "No worker has crashed")
        pid = int(re.search(r"pid (\d+)", self.page.inner_text("#workers"))[1])

        (FOLDER / "hold").touch()
        self.send("<b>hi</b>")
        self.shows(LAST_REPLY, "five")
        self.shows("#graph-queue", "1 running")
        os.kill(pid, signal.SIGKILL)
        self.shows("#crashes li", "signal 9")
        (FOLDER / "hold").unlink()
        self.shows(LAST_REPLY, "resumed 1 time")
        expect(self.page.locator(".content")).to_have_text(REPLY)
        self.shows(".user", "<b>hi</b>")
        self.shows("#workers", "1 crash")
        self.shows("#events", "resumed after")
        self.shows("#events", name)
        expect(self.page.locator("#graph-tokens .crash")).to_have_attribute("d", re.compile("M"))

        # The details stay open while the page refreshes.
        self.page.click("#crashes summary")
        for _ in range(2):
            self.page.wait_for_event("response", lambda response: "events" in response.url)
        self.shows("#crashes pre", STDERR_LINE)
        expect(self.page.locator("main img, main script, .user b")).to_have_count(0)
        with self.assertRaisesRegex(Exception, "TrustedHTML"):
            self.page.evaluate("document.body.innerHTML = '<p>'")


class Attachment(PageTest):
    def test_an_image_can_be_attached_for_a_model_that_sees(self):
        self.start_daemon(model("babbler", "text") + model("eye", "eye", "max_tokens = 3"))
        self.open()
        self.shows("#models", "vision")
        self.page.select_option("#chat-model", "text")
        expect(self.page.locator("#chat-attach")).to_be_hidden()
        self.page.select_option("#chat-model", "eye")
        for _ in range(2):
            with self.page.expect_file_chooser() as chooser:
                self.page.click("#chat-attach")
            chooser.value.set_files(FOLDER / "door.png")
        expect(self.page.locator("#chat-attached img")).to_have_count(2)
        self.page.click("#chat-attached button")
        with self.page.expect_request("**/chat/completions") as sent:
            self.send("Open?")
        parts = sent.value.post_data_json["messages"][0]["content"]
        self.assertEqual([part["type"] for part in parts], ["image_url", "text"])
        self.shows(LAST_REPLY + " .facts", "token")
        expect(self.page.locator(".user img")).to_have_js_property("naturalWidth", 96)
        expect(self.page.locator("#chat-attached")).to_be_hidden()


class LongReply(PageTest):
    def test_the_graphs_move_before_a_reply_ends_and_stop_cancels_it(self):
        self.start_daemon(model("babbler", "m"))
        self.open()
        expect(self.page.locator("#graph-tokens .value")).to_have_text("0")
        self.send("SLOW")
        self.shows("#graph-tokens .value", re.compile("[1-9]"))
        self.shows("#graph-latency .value", re.compile(r"\d m?s"))
        self.shows("#graph-memory .value", re.compile(r"[1-9]\d* MB"))
        self.shows("#workers", "1 running")
        self.page.click("#chat-stop")
        self.shows(LAST_REPLY, "stopped")
        self.shows("#workers", "0 running")


class Keys(PageTest):
    def use(self, key):
        self.page.fill("#key", f"{key}-0123456789abcdef")
        self.page.press("#key", "Enter")

    def test_each_part_works_with_its_role_and_names_the_role_that_it_lacks(self):
        roles = ["monitor", "inference", "admin"]
        (FOLDER / "keys").write_text("".join(f"{r} {r}-0123456789abcdef\n" for r in roles))
        self.start_daemon(model("scripted", "m"), "keys_file = 'keys'")
        # Under a name, as on a local network, the browser sends no Sec-Fetch-Site.
        self.open("box.test")
        self.shows("#health", "Needs a key")
        self.use("wrong")
        self.shows("#problem", "does not accept this API key")

        self.use("monitor")
        self.shows("#workers", "cpu0")
        self.shows("#chat", "Needs a key with the inference role")
        expect(self.page.locator("#chat-text")).to_be_disabled()

        self.page.click("#key-button")
        self.use("inference")
        for part in ["#workers", "#events", "#crashes", "#graph-tokens"]:
            self.shows(part, "Needs a key with the monitor role")
        self.send("hi")
        self.shows(LAST_REPLY, REPLY)

        self.page.click("#key-button")
        self.use("admin")
        self.page.reload()
        self.shows("#workers", "cpu0")
        self.send("hi")
        self.shows(LAST_REPLY, REPLY)

        self.page.click("#key-button")
        self.page.click("#forget-key")
        self.shows("#health", "Needs a key")
        expect(self.page.locator("main")).to_be_hidden()


class Restart(PageTest):
    def test_the_page_recovers_when_the_daemon_is_back(self):
        self.start_daemon(model("babbler", "before"))
        self.open()
        (FOLDER / "hold").touch()
        self.send("hi")
        wait_until((FOLDER / "held").exists)
        self.daemon.kill()
        self.daemon.wait()
        self.shows("#health", "Unreachable")
        self.shows(LAST_REPLY, "The reply failed")
        (FOLDER / "hold").unlink()

        self.start_daemon(model("scripted", "after"))
        self.shows("#health", "Healthy")
        self.shows("#models li", "after")
        expect(self.page.locator("#problem")).to_be_hidden()
        self.send("hi")
        self.shows(LAST_REPLY, REPLY)


class Proxy(PageTest):
    def test_it_works_under_a_path_prefix_and_another_origin_is_refused(self):
        self.start_daemon(model("scripted", "m"))
        proxy = self.start_proxy("/llm")
        self.page.goto(f"{proxy}/llm/")
        self.shows("#workers", "ready")
        self.send("hi")
        self.shows(LAST_REPLY, REPLY)

        # The proxy's error page has the daemon's host, but another port.
        self.page.goto(f"{proxy}/other")
        url = f"http://{self.address}/v1/chat/completions"
        post = "url => fetch(url, {method: 'POST', mode: 'no-cors', body: '{}'})"
        with self.page.expect_response(url) as response:
            self.page.evaluate(post, url)
        self.assertEqual(response.value.status, 403)


class Models(PageTest):
    def test_dozens_of_models_fit_a_phone_and_load_on_demand(self):
        names = [f"{'long' * 20}{i}" for i in range(30)]
        self.start_daemon("".join(model("scripted", name, "on_demand = true") for name in names))
        self.page.set_viewport_size({"width": 340, "height": 700})
        self.open()
        expect(self.page.locator("#models .badge")).to_have_text(["unloaded"] * len(names))
        self.page.select_option("#chat-model", names[20])
        self.send("hi")
        self.shows(LAST_REPLY, REPLY)
        self.shows("#models li:first-child", f"{names[20]}ready")
        self.assertEqual(self.page.evaluate("document.documentElement.scrollWidth"), 340)

        self.page.route("**/v1/models", lambda route: route.fulfill(json={"data": []}))
        self.shows("#no-models", "drover pull")
        self.shows("#chat", "There is no chat model")


if __name__ == "__main__":
    unittest.main()
