// The workers, with their engines and GPUs.

import { call, repeat } from "./api.js";
import { badge, el, redraw } from "./dom.js";

// A healthy worker announces itself every two seconds.
const silentAfter = 6;

const gauge = (name, figures, value, max) =>
  el("div.gauge", {}, el("span", {}, name), el("span.muted", {}, figures), max > 0 && el("progress", { max, value: value ?? 0 }));

// An engine has a reason only if it is not up, or lacks some of its slots.
function drawEngine({ kind, models, slots, busy, health, reason }) {
  if (models.length === 0) return gauge("An engine is down or loading", reason ?? kind);
  const trouble = reason ? ` · ${health.replace("_", " ")} (${reason})` : "";
  return gauge(models.join(", "), `${kind} · ${busy} of ${slots} slots busy${trouble}`, busy, slots);
}

function drawGPU({ name, memory_used_mib: used, memory_total_mib: total, utilization_percent: use }) {
  const gib = (mib) => (mib === null ? "?" : (mib / 1024).toFixed(1));
  return gauge(name, `${gib(used)} of ${gib(total)} GiB · ${use ?? "?"}% busy`, used, total);
}

const drawWorker = ({ name, silent, engines, gpus }) =>
  el("div.worker", {},
    el("h3", {}, el("span.mono", {}, name), badge(silent ? "silent" : "up")),
    engines.map(drawEngine),
    gpus.length > 0 ? gpus.map(drawGPU) : el("p.muted", {}, "No GPU found on this host."));

export function workersCard(signal) {
  const list = el("div", { id: "workers" });
  repeat(signal, 2000, async () => {
    if (document.hidden && list.hasChildNodes()) return;
    const { workers } = await call("/console/workers", signal);
    const steady = workers.map(({ silent_seconds, ...worker }) => ({ ...worker, silent: silent_seconds >= silentAfter }));
    redraw(list, steady, () => (steady.length > 0 ? steady.map(drawWorker) : el("p.muted", {}, "No worker is up.")));
  });
  return el("section.card", {}, el("h2", {}, "Workers"), list);
}
