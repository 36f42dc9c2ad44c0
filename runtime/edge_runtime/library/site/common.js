// The library, and loading what belongs to it. A photo is its position in the columns, the newest first.
// Users' text only ever goes into textContent and attributes.
"use strict";

const $ = (id) => document.getElementById(id);
const library = { details: new Map(), scores: null };

function element(name, properties = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

const counted = (count, noun = "photo") => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
const keyOf = (photo) => library.keys.substr(16 * photo, 16);
const thumbnailOf = (key) => `thumbnails/${key.slice(0, 2)}/${key}.jpg`;
const tagsOf = (photo) => Array.from(library.tags[photo], (code) => library.albums[code.codePointAt(0) - 48].label);
const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;

// Calls `again` after ever longer waits, for as long as the result is still wanted.
function retry(again, attempt, isWanted) {
  setTimeout(() => isWanted() && again(attempt + 1), Math.min(500 * 2 ** attempt, 30000));
}

function picture(address, properties = {}) {
  const image = element("img", { alt: "", ...properties });
  const load = (attempt) => {
    image.onerror = () => retry(load, attempt, () => image.isConnected);
    image.src = attempt ? `${address}?${attempt}` : address;
  };
  load(0);
  return image;
}

const loadingScripts = new Set();
function loadScript(address, attempt = 0) {
  if (!attempt && loadingScripts.has(address)) return;
  loadingScripts.add(address);
  const script = element("script", { src: attempt ? `${address}?${attempt}` : address });
  script.onerror = () => {
    script.remove();
    retry((next) => loadScript(address, next), attempt, () => true);
  };
  document.head.append(script);
}
