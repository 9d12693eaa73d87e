// The page works without this script. It adds refreshing in place, and the charts.

const pollMillis = 2000;
const answerMillis = 10000;
const touchMillis = 5000;
const chartSamples = 90;

const byID = (id) => document.getElementById(id);
const hasMouse = matchMedia("(hover: hover)").matches;

// A finger does not hover, so a part that was touched counts as in use for a while.
let touched = { part: null, until: 0 };

// A part stays as it is while the user reads it or is about to press something in it.
function isInUse(part) {
  const selection = getSelection();
  return (
    part.querySelector("details[open], :focus-visible") !== null ||
    (hasMouse && part.querySelector("button:hover, summary:hover") !== null) ||
    (part === touched.part && performance.now() < touched.until) ||
    (!selection.isCollapsed && selection.containsNode(part, true))
  );
}

let latestRequest = 0;
let changesUnderWay = 0;

// load asks for the page again, and shows the answer unless a later one was asked
// for. It returns the new page, or throws. The part `changed` is replaced
// even if it is in use.
async function load(init = {}, changed = null) {
  const request = ++latestRequest;
  // Not location.href, which fetch refuses if it has a password.
  const address = location.origin + location.pathname + location.search;
  const response = await fetch(address, { ...init, signal: AbortSignal.timeout(answerMillis) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.querySelector("[data-live]")) {
    const answer = `the service answered ${response.status}. ${page.body.textContent.trim().slice(0, 200)}`;
    throw new Error(answer, { cause: response });
  }
  if (request === latestRequest) {
    for (const part of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(part.id);
      const isHeld = part !== changed && isInUse(part);
      part.classList.toggle("held", isHeld);
      if (fresh && !isHeld && fresh.innerHTML !== part.innerHTML) {
        part.replaceChildren(...fresh.cloneNode(true).childNodes);
      }
    }
  }
  return page;
}

const samples = [];

function addSample(page) {
  const totals = page.querySelector(".totals")?.dataset;
  if (!totals) {
    return;
  }
  const sample = { at: performance.now(), pending: +totals.pending, finished: +totals.succeeded + +totals.dead };
  const before = samples.at(-1);
  // The totals of a queue in memory start again with its process.
  sample.rate = before && (Math.max(sample.finished - before.finished, 0) * 1000) / (sample.at - before.at);
  if (samples.push(sample) > chartSamples) {
    samples.shift();
  }
  byID("charts").hidden = false;
  draw(byID("backlog"), "pending", " items");
  draw(byID("throughput"), "rate", "/s");
}

function draw(figure, field, unit) {
  const known = samples.filter((sample) => sample[field] !== undefined);
  if (known.length < 2) {
    figure.querySelector("span").textContent = "measuring…";
    return;
  }
  const first = known[0].at;
  const millis = known.at(-1).at - first;
  const peak = Math.max(...known.map((sample) => sample[field]));
  const points = known.map((sample) => `${((sample.at - first) / millis) * 100},${98 - (sample[field] / (peak || 1)) * 90}`);
  figure.querySelector("polyline").setAttribute("points", points.join(" "));
  figure.querySelector("polygon").setAttribute("points", ["0,100", ...points, "100,100"].join(" "));
  const show = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });
  figure.querySelector("span").textContent =
    `${show(known.at(-1)[field])}${unit} · peak ${show(peak)} in ${show(Math.round(millis / 1000))} s`;
}

async function poll() {
  if (!document.hidden && changesUnderWay === 0) {
    try {
      addSample(await load());
      byID("offline").hidden = true;
    } catch {
      byID("offline").hidden = false;
    }
  }
  setTimeout(poll, pollMillis);
}

async function change(form) {
  const result = byID("result");
  const body = new URLSearchParams(new FormData(form));
  form.inert = true; // so that a second press sends nothing
  changesUnderWay++;
  try {
    const answer = (await load({ method: "POST", body }, form.closest("[data-live]"))).getElementById("result");
    result.className = answer.className;
    result.textContent = answer.textContent;
  } catch (error) {
    result.className = "alert bad";
    const wasRefused = error.cause?.status >= 400 && error.cause.status < 500;
    result.textContent = `${wasRefused ? "Nothing was changed" : "The change may or may not have been made"}: ${error.message}`;
  }
  changesUnderWay--;
  form.inert = false;
  form.reset();
  if (document.activeElement !== byID("id")) {
    result.focus({ preventScroll: true });
  }
}

addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (form.method === "post") {
    change(form);
  } else {
    // Leaving the page would lose the charts.
    history.replaceState(null, "", `?${new URLSearchParams(new FormData(form))}`);
    load({}, byID("lookup")).catch(() => (byID("offline").hidden = false));
  }
});

addEventListener("reset", (event) => event.target.querySelector("details")?.removeAttribute("open"));
addEventListener("keydown", (event) => event.key === "Escape" && byID("result")?.replaceChildren());

addEventListener("pointerdown", (event) => {
  byID("result")?.replaceChildren();
  if (event.pointerType === "touch") {
    touched = { part: event.target.closest("[data-live]"), until: performance.now() + touchMillis };
  }
});

// By the second click of a double one, another item's button may have taken the place.
addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && event.preventDefault());

addSample(document);
setTimeout(poll, pollMillis);
