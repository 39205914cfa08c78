// Parts of a page that load later or stay fresh, and the buttons that copy.
//
//   data-src    where the element's content comes from; without it, this page's element of that ID
//   data-every  seconds between refreshes
//   data-now    also load it at once
//   data-keep   its content has a life of its own, so a refresh of its parent leaves it alone

export async function refresh(element) {
  const reply = await fetch(element.dataset.src || location.href);
  // The session has ended, or the object is gone: the page itself will say so.
  if (reply.redirected || reply.status === 404) return location.reload();
  if (!reply.ok) throw new Error(`The server answered ${reply.status}.`);
  let fresh = new DOMParser().parseFromString(await reply.text(), "text/html").body;
  if (!element.dataset.src) {
    fresh = fresh.querySelector(`#${element.id}`);
    if (!fresh.dataset.every) delete element.dataset.every;
  }
  patch(element, fresh);
}

// Changes only what differs, so that focus, selections and a click in progress survive.
function patch(old, fresh) {
  const [have, want] = [[...old.childNodes], [...fresh.childNodes]];
  want.forEach((node, index) => {
    const present = have[index];
    if (!present) old.append(node);
    else if (!present.cloneNode().isEqualNode(node.cloneNode())) present.replaceWith(node);
    else if (!present.matches?.("[data-keep]")) patch(present, node);
  });
  for (const extra of have.slice(want.length)) extra.remove();
}

export function notice(text) {
  return Object.assign(document.createElement("p"), { className: "notice bad", textContent: text });
}

async function keepFresh(element) {
  let due = "now" in element.dataset;
  while (element.dataset.every) {
    if (due) {
      const reached = await refresh(element).then(() => true, () => false);
      document.body.classList.toggle("stale", !reached);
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
