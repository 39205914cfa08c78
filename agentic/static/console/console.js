// Parts of a page that load later or stay fresh, and the buttons that copy.
//
//   data-src    where the element's content comes from; empty: this page's element of the same ID
//   data-every  seconds between refreshes
//   data-now    also load it at once
//   data-keep   it has a life of its own, so a refresh of its parent leaves it alone

const shown = new WeakMap();

export async function refresh(element) {
  const reply = await fetch(element.dataset.src || location.href);
  // The session has ended, or the object is gone: the page itself will say so.
  if (reply.redirected || reply.status === 404) return location.reload();
  if (!reply.ok) throw new Error(`The server answered ${reply.status}.`);
  const html = await reply.text();
  if (html === shown.get(element)) return;
  shown.set(element, html);
  let fresh = new DOMParser().parseFromString(html, "text/html").body;
  if (!element.dataset.src) {
    fresh = fresh.querySelector(`#${element.id}`);
    if (!fresh.dataset.every) delete element.dataset.every;
  }
  for (const kept of element.querySelectorAll("[data-keep]")) {
    fresh.querySelector(`#${kept.id}`)?.replaceWith(kept);
  }
  element.replaceChildren(...fresh.childNodes);
}

export function notice(text) {
  return Object.assign(document.createElement("p"), { className: "notice bad", textContent: text });
}

function inUse(element) {
  const selection = getSelection();
  const selecting = !selection.isCollapsed && element.contains(selection.anchorNode);
  return selecting || element.querySelector(":focus-visible");
}

async function keepFresh(element) {
  let due = "now" in element.dataset;
  while (element.dataset.every) {
    if (due && !inUse(element)) {
      const reached = await refresh(element).then(() => true, () => false);
      element.classList.toggle("stale", !reached);
    }
    await new Promise((resolve) => setTimeout(resolve, 1000 * element.dataset.every));
    due = !document.hidden;
  }
}

async function copy(button) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(button.dataset.copy);
  } else {
    // Browsers offer the clipboard only over HTTPS and on localhost.
    const field = Object.assign(document.createElement("textarea"), { value: button.dataset.copy });
    button.after(field);
    field.select();
    document.execCommand("copy");
    field.remove();
  }
  button.classList.add("copied");
  setTimeout(() => button.classList.remove("copied"), 1500);
}

document.querySelectorAll("[data-every]").forEach(keepFresh);
document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-copy]");
  if (button) copy(button);
});
const current = document.querySelector(".rail [aria-current]");
if (current) current.parentElement.scrollLeft = current.offsetLeft - innerWidth / 3;

// A reload must not post the form again, which would make a second key.
const address = document.querySelector("[data-address]")?.dataset.address;
if (address) history.replaceState(null, "", address);
