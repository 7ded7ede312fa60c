// The chat box.
import { streamChat } from "./api.js";
import { attachImage, offerAttachments, startAttachments, takeAttachments } from "./attachments.js";
import { element, find, showItems, showText } from "./dom.js";
import { count, facts } from "./format.js";

// Older messages leave both the screen and the prompt. It is even, so that a conversation starts with the user.
const MAX_MESSAGES = 40;

const log = find("#chat-log");
const form = find("#chat form");
const input = find("#chat-text");
const picker = find("#chat-model");

let history = [];
let running = null; // The AbortController of the reply in progress.
let pickedModel = null;

// Makes a change to the log, and follows its end unless the user has scrolled up.
function follow(change) {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 24;
  change();
  if (atEnd) log.scrollTop = log.scrollHeight;
}

function addMessage(role, ...children) {
  const message = element("div", `message ${role}`, ...children);
  log.append(message);
  while (log.children.length > MAX_MESSAGES) log.firstChild.remove();
  log.scrollTop = log.scrollHeight;
  return message;
}

function setRunning(controller) {
  running = controller;
  find("#chat-send").hidden = find("#chat-clear").disabled = Boolean(controller);
  find("#chat-stop").hidden = !controller;
}

// Streams a reply into two text nodes, and returns a line of facts about it.
async function receive(messages, reasoning, content) {
  let finish = {};
  let usage = null;
  for await (const chunk of streamChat(picker.value, messages, running)) {
    const choice = chunk.choices[0];
    follow(() => {
      reasoning.appendData(choice?.delta.reasoning_content ?? "");
      content.appendData(choice?.delta.content ?? "");
    });
    if (choice?.finish_reason) finish = choice;
    usage = chunk.usage ?? usage;
  }
  return facts(
    usage && count(usage.completion_tokens, "token"),
    finish.drover?.device,
    finish.drover?.resumes && `resumed ${count(finish.drover.resumes, "time")}`,
    finish.finish_reason === "length" && "cut off at the length limit",
  );
}

async function send(text) {
  const images = takeAttachments();
  const parts = [...images.map(({ src }) => ({ type: "image_url", image_url: { url: src } })), { type: "text", text }];
  const messages = [...history, { role: "user", content: images.length > 0 ? parts : text }];
  const [reasoning, content] = [new Text(), new Text()];
  addMessage("user", ...images, text);
  const reply = addMessage("assistant", element("p", "reasoning", reasoning), element("p", "content", content));
  reply.setAttribute("aria-busy", "true");
  setRunning(new AbortController());
  const ending = await receive(messages, reasoning, content).then(
    (line) => element("p", "facts", line),
    (error) =>
      error.name === "AbortError"
        ? element("p", "facts", "stopped")
        : element("p", "error", `The reply failed: ${error.message}`),
  );
  follow(() => reply.append(ending));
  reply.removeAttribute("aria-busy");
  if (content.data) history = [...messages, { role: "assistant", content: content.data }].slice(-MAX_MESSAGES);
  // The turn has left the conversation, so its images wait for the next try.
  else images.forEach((image) => attachImage(image.cloneNode()));
  setRunning(null);
}

export function startChat() {
  startAttachments();
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (running || !input.value.trim()) return;
    send(input.value);
    input.value = "";
  });
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  picker.addEventListener("change", () => (pickedModel = picker.value));
  find("#chat-stop").addEventListener("click", () => running?.abort());
  find("#chat-clear").addEventListener("click", () => {
    history = [];
    log.replaceChildren();
    takeAttachments();
  });
}

// Offers the models that can chat. `note` says why the key may not, if so.
export function showChat(models, note) {
  // A model has no capabilities until its file has been read.
  const able = models.filter(
    ({ capabilities, state }) =>
      capabilities.includes("chat") || (capabilities.length === 0 && state !== "unavailable"),
  );
  const names = able.map((model) => model.id);
  const choice = [pickedModel, picker.value, able.find((model) => model.state === "ready")?.id, names[0]];
  showItems(picker, names, (name) => new Option(name, name));
  const value = choice.find((name) => names.includes(name)) ?? "";
  if (picker.value !== value) picker.value = value;
  offerAttachments(able.some(({ id, capabilities }) => id === value && capabilities.includes("vision")));
  picker.hidden = names.length === 0;
  const obstacle = note || (names.length > 0 ? "" : "There is no chat model to talk to.");
  showText(find("#chat .note"), obstacle);
  input.disabled = find("#chat-send").disabled = Boolean(obstacle);
}
