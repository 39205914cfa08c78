// Sends dropped or chosen files to the store, a few at a time.
import { refresh } from "./console.js";

const PARALLEL = 3;
const form = document.querySelector(".drop");
const queue = [];
const tally = { files: 0, sent: 0, refused: 0, bytes: 0, bytesDone: 0 };
let running = 0;

function show() {
  form.querySelector(".sending").hidden = false;
  Object.assign(form.querySelector("progress"), { max: tally.bytes || 1, value: tally.bytesDone });
  form.querySelector("[role=status]").textContent =
    `${tally.sent} of ${tally.files} uploaded` + (tally.refused ? `, ${tally.refused} refused` : "");
}

function post(file, onProgress) {
  return new Promise((resolve, reject) => {
    if (file.size > form.dataset.maxBytes) {
      return reject(new Error("The file is larger than files.max_bytes allows."));
    }
    const request = new XMLHttpRequest(); // fetch() does not report an upload's progress
    request.open("POST", `${form.action}?${new URLSearchParams({ filename: file.name })}`);
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.setRequestHeader("X-CSRFToken", form.elements.csrfmiddlewaretoken.value);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded }) => onProgress(loaded);
    request.onerror = () => reject(new Error("The file cannot be read, or the connection broke."));
    request.onload = () => {
      if (request.response?.id) return resolve();
      const fallback = `It was not accepted (status ${request.status}). Reload the page and try again.`;
      reject(new Error(request.response?.error?.message ?? fallback));
    };
    request.send(file);
  });
}

function refuse(name, error) {
  tally.refused += 1;
  const line = document.createElement("li");
  line.textContent = `${name}: ${error.message}`;
  form.querySelector(".refused").append(line);
}

async function send(file) {
  let counted = 0;
  const advance = (bytes) => {
    tally.bytesDone += bytes - counted;
    counted = bytes;
    show();
  };
  await post(file, advance).then(() => (tally.sent += 1), (error) => refuse(file.name, error));
  advance(file.size);
}

async function drain() {
  running += 1;
  while (queue.length) await send(queue.shift());
  running -= 1;
  if (!running) refresh(document.querySelector("[data-every]"));
}

function add(file) {
  queue.push(file);
  tally.files += 1;
  tally.bytes += file.size;
  show();
  if (running < PARALLEL) drain();
}

async function addEntry(entry) {
  try {
    if (entry.isFile) return add(await new Promise((resolve, reject) => entry.file(resolve, reject)));
    const reader = entry.createReader();
    const next = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    for (let some = await next(); some.length; some = await next()) {
      for (const child of some) if (!child.name.startsWith(".")) await addEntry(child);
    }
  } catch (error) {
    tally.files += 1;
    refuse(entry.name, error);
    show();
  }
}

// The whole page takes the drop, since a near miss would make the browser open the file.
function onDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type !== "drop") return;
  for (const item of event.dataTransfer.items) {
    const entry = item.webkitGetAsEntry();
    if (entry?.isDirectory) addEntry(entry);
    else if (item.kind === "file") add(item.getAsFile());
  }
}

if (form) {
  for (const name of ["dragover", "dragleave", "drop"]) document.addEventListener(name, onDrag);
  form.querySelector("[type=file]").addEventListener("change", ({ target }) => {
    [...target.files].forEach(add);
    target.value = "";
  });
  addEventListener("beforeunload", (event) => running && event.preventDefault());
}
