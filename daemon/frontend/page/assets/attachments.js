// The images that wait for the next chat message.
import { element, find } from "./dom.js";

const tray = find("#chat-attached");
const button = find("#chat-attach");
const chooser = find("#chat-file");

function attach(file) {
  const reader = new FileReader();
  reader.addEventListener("load", () => {
    const image = Object.assign(new Image(), { src: reader.result, alt: file.name });
    const item = element("button", "", image, "Remove");
    item.addEventListener("click", () => item.remove());
    tray.append(item);
  });
  reader.readAsDataURL(file);
}

export function startAttachments() {
  button.addEventListener("click", () => chooser.click());
  chooser.addEventListener("change", () => {
    [...chooser.files].forEach(attach);
    chooser.value = "";
  });
  find("#chat-text").addEventListener("paste", (event) => {
    if (!button.hidden) [...event.clipboardData.files].forEach(attach);
  });
}

export function offerAttachments(possible) {
  button.hidden = !possible;
}

// Empties the tray, and returns its img elements. Each has a data URL.
export function takeAttachments() {
  const images = [...tray.querySelectorAll("img")];
  tray.replaceChildren();
  return images;
}
