import { notice, refresh } from "./console.js";

const form = document.querySelector("#query");

async function ask(button) {
  const answer = document.querySelector("#answer");
  document.querySelector("#hint")?.remove();
  answer.hidden = false;
  answer.innerHTML = '<p class="queue"><span class="spinner"></span>The model is searching and writing…</p>';
  button.disabled = true;
  const body = new URLSearchParams(new FormData(form));
  // Results of another query would seem to be this answer's.
  if (`?${body}` !== location.search) document.querySelector(".columns")?.remove();
  try {
    const headers = { "X-CSRFToken": form.dataset.token };
    const reply = await fetch(form.dataset.ask, { method: "POST", headers, body });
    if (reply.redirected) return location.reload();
    if (!reply.ok) throw new Error(`The server answered ${reply.status}.`);
    answer.innerHTML = await reply.text();
  } catch (error) {
    answer.replaceChildren(notice(error.message));
  } finally {
    button.disabled = false;
  }
}

function onClick({ target }) {
  target.closest("[data-remove]")?.parentElement.remove();
  if (!target.closest("#add-condition")) return;
  const conditions = document.querySelector("#conditions");
  conditions.append(document.querySelector("#condition").content.cloneNode(true));
  conditions.lastElementChild.querySelector("input").focus();
}

// Shows where the other modes rank the chunk under the pointer.
function onHover({ target }) {
  const chunk = target.closest(".column [data-chunk]")?.dataset.chunk;
  for (const hit of document.querySelectorAll(".column [data-chunk]")) {
    hit.classList.toggle("twin", Boolean(chunk) && hit.dataset.chunk === chunk);
  }
}

if (form) {
  form.addEventListener("click", onClick);
  form.addEventListener("submit", (event) => {
    if (event.submitter?.name !== "ask") return;
    event.preventDefault();
    ask(event.submitter);
  });
  document.addEventListener("mouseover", onHover);
  // In turn, so that no search slows another and each time shown is its own.
  for (const column of document.querySelectorAll(".column")) {
    await refresh(column).catch((error) => column.lastElementChild.replaceWith(notice(error.message)));
  }
}
