// The images that wait for the next chat message.
import { element, find } from "./dom.js";

const tray = find("#chat-attached");
const button = find("#chat-attach");
const chooser = find("#chat-file");

export function attachImage(image) {
  const item = element("button", "", image, "Remove");
  item.addEventListener("click", () => item.remove());
  tray.append(item);
}

// The image takes its place at once, since files may be read in any order.
function attach(file) {
  const image = Object.assign(new Image(), { alt: file.name });
  const reader = new FileReader();
  reader.addEventListener("load", () => (image.src = reader.result));
  reader.readAsDataURL(file);
  attachImage(image);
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
