// The front page: the responses with their filters and counts, beside the start box and the workers.

import { call, repeat } from "./api.js";
import { badge, el, field, fill, number, option, redraw, textOf, when, words } from "./dom.js";
import { startBox } from "./start.js";
import { workersCard } from "./workers.js";

const statuses = ["completed", "incomplete", "failed", "cancelled", "in_progress", "queued"];

const itemFilters = {
  cut_call: ["Has a cut call", { item_status: "incomplete", item_type: "function_call,custom_tool_call" }],
  incomplete: ["Has an incomplete item", { item_status: "incomplete" }],
  in_progress: ["Has an open item", { item_status: "in_progress" }],
  completed: ["Has a completed item", { item_status: "completed" }],
};

const spans = { 3600: "Last hour", 86400: "Last 24 hours", 604800: "Last 7 days", 2592000: "Last 30 days" };

/** The address of this page with some of its settings changed. */
function link(settings, changes) {
  const next = { ...Object.fromEntries(settings), after: "", ...changes };
  return `#/?${new URLSearchParams(Object.entries(next).filter(([, value]) => value))}`;
}

/** The API's filters for the page's settings, less status and cursor, which the counts ignore. */
function filters(settings) {
  const query = { ...itemFilters[settings.get("item")]?.[1], model: settings.get("model") ?? "" };
  if (settings.get("span")) query.since = Math.floor(Date.now() / 1000 - settings.get("span"));
  if (settings.get("metadata")) {
    const [name, ...value] = settings.get("metadata").split("=");
    query[`metadata[${name}]`] = value.join("=");
  }
  return query;
}

function filterBar(settings) {
  const control = (selector, name, properties, ...options) => {
    const node = el(selector, { name, ...properties }, ...options);
    node.value = settings.get(name) ?? "";
    node.onchange = () => node.reportValidity() && (location.hash = link(settings, { [name]: node.value }));
    return node;
  };
  const model = control("input", "model", { placeholder: "Any" });
  model.setAttribute("list", "models");
  return el("div.filters", {},
    field("Items", control("select", "item", {}, option("", "Any"), Object.entries(itemFilters).map(([name, [text]]) => option(name, text)))),
    field("Created", control("select", "span", {}, option("", "Any time"), Object.entries(spans).map((span) => option(...span)))),
    field("Model", model),
    field("Metadata", control("input", "metadata", { placeholder: "key=value", pattern: "[^=]+=.*", title: "key=value" })));
}

function drawCounts(settings, { outcomes, limit }) {
  const counts = Object.fromEntries(outcomes.map(({ status, count }) => [status, count]));
  const total = outcomes.reduce((sum, { count }) => sum + count, 0);
  const tile = (status, label, count) => {
    const node = el("a.tile", { href: link(settings, { status }) }, el("strong", {}, number(count)), label);
    node.dataset.status = count > 0 ? status : "";
    node.ariaCurrent = String((settings.get("status") ?? "") === status);
    return node;
  };
  return [tile("", total < limit ? "all" : "newest", total), ...statuses.map((status) => tile(status, words(status), counts[status] ?? 0))];
}

function drawRow(response) {
  const last = response.output.at(-1);
  const cut = last?.status === "incomplete" && last.type.endsWith("_call");
  const gist = last ? (last.name ? `${last.name} ` : "") + textOf(last).slice(0, 160) : (response.error?.message ?? "");
  return el("tr", {},
    el("td", {}, badge(response.status)),
    el("td.mono", {}, el("a", { href: `#/${response.id}`, title: response.id }, `resp_…${response.id.slice(-6)}`)),
    el("td.gist", {}, cut && el("span.cut", {}, "cut call"), gist),
    el("td.muted.model", { title: response.model }, response.model.split("/").at(-1)),
    el("td.muted.figure", {}, response.usage ? number(response.usage.output_tokens) : ""),
    el("td.muted.figure", {}, when(response.created_at)));
}

function drawTable(settings, page) {
  if (page.data.length === 0) {
    return el("p.empty", {}, settings.size > 0 ? "No response matches these filters." : "Nothing is stored yet. Start a response to see one here.");
  }
  const headings = [["th", "Status"], ["th", "Response"], ["th", "Last item"], ["th", "Model"], ["th.figure", "Tokens"], ["th.figure", "Created"]];
  return [
    el("table", {}, el("thead", {}, el("tr", {}, headings.map(([tag, text]) => el(tag, {}, text)))), el("tbody", {}, page.data.map(drawRow))),
    el("nav.pages", {},
      settings.has("after") && el("a", { href: link(settings, {}) }, "← Newest"),
      page.has_more && el("a", { id: "older", href: link(settings, { after: page.last_id }) }, "Older →")),
  ];
}

export function listPage(settings, signal) {
  const counts = el("nav.tiles", { ariaLabel: "Outcomes" });
  const table = el("div.rows", {});
  repeat(signal, 2000, async () => {
    if (document.hidden && table.hasChildNodes()) return;
    const query = filters(settings);
    const place = { status: settings.get("status") ?? "", after: settings.get("after") ?? "" };
    const [outcomes, page] = await Promise.all([
      call(`/console/outcomes?${new URLSearchParams(query)}`, signal),
      call(`/v1/responses?${new URLSearchParams({ ...query, ...place })}`, signal),
    ]);
    redraw(counts, outcomes, (data) => drawCounts(settings, data));
    redraw(table, page, (data) => drawTable(settings, data));
  }, (refusal) => fill(table, el("p.empty.error", {}, refusal.message)));
  return el("div.front", {},
    el("div", {}, counts, el("section.card.flush", {}, filterBar(settings), table)),
    el("aside", {}, startBox(signal), workersCard(signal)));
}
