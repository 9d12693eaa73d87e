// Draws the backlog and the throughput, from the pages that this tab has seen.

const mostSamples = 90;

let samples = [];

// Adds the figures of a page. Without any, as in an outage, the charts say so and then start anew.
export function addSample(page) {
  const charts = document.getElementById("charts");
  const totals = page?.querySelector(".totals")?.dataset;
  charts?.classList.toggle("stale", !totals);
  if (!totals) {
    samples = [];
    charts?.querySelectorAll("figcaption span").forEach((caption) => (caption.textContent = "no figures now"));
    return;
  }
  const sample = { at: performance.now(), pending: +totals.pending, finished: +totals.succeeded + +totals.dead };
  const before = samples.at(-1);
  // The totals of a queue in memory start again with its process.
  sample.rate = before && (Math.max(sample.finished - before.finished, 0) * 1000) / (sample.at - before.at);
  if (samples.push(sample) > mostSamples) {
    samples.shift();
  }
  charts.hidden = false;
  draw(document.getElementById("backlog"), "pending", " items");
  draw(document.getElementById("throughput"), "rate", "/s");
}

function draw(figure, field, unit) {
  const known = samples.filter((sample) => sample[field] !== undefined);
  const first = known[0]?.at;
  const millis = known.at(-1)?.at - first;
  const peak = Math.max(...known.map((sample) => sample[field]));
  const points = known.length < 2 ? [] : known.map((sample) => `${((sample.at - first) / millis) * 100},${98 - (sample[field] / (peak || 1)) * 90}`);
  figure.querySelector("polyline").setAttribute("points", points.join(" "));
  figure.querySelector("polygon").setAttribute("points", ["0,100", ...points, "100,100"].join(" "));
  const show = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });
  figure.querySelector("span").textContent =
    known.length < 2 ? "measuring…" : `${show(known.at(-1)[field])}${unit} · peak ${show(peak)} in ${show(Math.round(millis / 1000))} s`;
}
