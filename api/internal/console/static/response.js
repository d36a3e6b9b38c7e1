// One response: the events that clients get, beside the raw deltas that they were made from.

import { call, follow, repeat } from "./api.js";
import { deltaPane } from "./deltas.js";
import { badge, el, fill, keepAtEnd, number, redraw, textOf, when, words } from "./dom.js";

const corrections = {
  missing: "The engine gave no finish reason.",
  cut_hidden: "respool corrected the engine, so no client was told to run half a call.",
  call_as_stop: "The engine reported a plain stop beside a call, and respool corrected that.",
  no_call: "The engine reported tool calls but made none, and respool corrected that.",
};

/** What an item of an MCP server has that no delta shows. */
function outcomeOf({ type, error, output, tools, arguments: asked }) {
  if (error) return error.message ?? error.content?.[0].text ?? error;
  if (type === "mcp_approval_request") return asked;
  return output ?? tools?.map((tool) => tool.name).join(", ");
}

function itemPane() {
  const pane = el("div.pane", { id: "items" });
  const shown = [];
  function take({ type, output_index: index, item, delta }) {
    if (type === "response.output_item.added") {
      const parts = (shown[index] = { status: el("span", {}), text: new Text() });
      parts.body = el(item.call_id || item.server_label ? "p.text.mono" : "p.text", {}, parts.text);
      parts.node = el("article.item", {}, el("h3", {}, el("span", {}, `${index} · ${words(item.type)} `, item.name && el("code", {}, item.name)), parts.status), parts.body);
      pane.append(parts.node);
    }
    if (delta) shown[index].text.appendData(delta);
    if (!item) return;
    fill(shown[index].status, badge(item.status));
    Object.assign(shown[index].node.dataset, { status: item.status, type: item.type });
    const outcome = type === "response.output_item.done" && outcomeOf(item);
    if (outcome) shown[index].node.append(el("p.text", {}, outcome));
    else if (item.status === "incomplete") shown[index].body.append(el("span.cut", {}, "cut here"));
  }
  return { pane, add: (events) => keepAtEnd(pane, () => events.forEach(take)) };
}

function drawFinding({ severity, message, field, output_index: index, stored, derived }) {
  const place = [index !== undefined && `item ${index}`, field].filter(Boolean).join(", ");
  return el("p.finding", {}, badge(severity), ` ${message} `, stored && el("code", {}, `${place}: stored ${stored}, derived ${derived ?? "(none)"}`));
}

function drawVerdict({ status, verdict, clean, findings }) {
  const waiting = status === "queued" ? "Waiting for a worker." : "Running. Reload this page, or close it and come back: nothing is lost.";
  const proof = findings.length === 0 ? "Folding the raw deltas again gives exactly what is stored." : "";
  const node = el("div.verdict", {},
    el("p.reason", {}, verdict ? `${verdict.reason} ${corrections[verdict.correction] ?? ""}` : clean ? waiting : "The log is too damaged to give a verdict."),
    verdict && el("p.muted", {}, "Rule ", el("code", {}, verdict.rule), verdict.delta !== undefined && `, decided by delta ${verdict.delta}`, `. ${proof}`),
    findings.map(drawFinding));
  node.dataset.status = clean ? status : "failed";
  return node;
}

function drawFacts({ model, created_at, usage, max_output_tokens: budget, metadata, previous_response_id: previous }) {
  const fact = (name, value) => value && el("div", {}, el("dt", {}, name), el("dd", {}, value));
  return [
    fact("Model", model),
    fact("Created", when(created_at)),
    fact("Tokens", usage && `${number(usage.input_tokens)} in, ${number(usage.output_tokens)} out`),
    fact("Budget", budget && number(budget)),
    fact("Follows", previous && el("a.mono", { href: `#/${previous}` }, previous)),
    ...Object.entries(metadata).map(([name, value]) => fact(name, value || '""')),
  ];
}

export function responsePage(id, signal) {
  const [status, facts, verdict] = [el("span", { id: "status" }), el("dl.facts", {}), el("div", { id: "verdict" })];
  const [asked, position] = [el("p.asked", { hidden: true }), el("span.muted", { id: "position" })];
  const [items, deltas] = [itemPane(), deltaPane()];
  const refused = (error) => fill(verdict, el("p.verdict.error", {}, error.message));
  const cancel = el("button", { id: "cancel", hidden: true, onclick: () => call(`/v1/responses/${id}/cancel`, signal, {}).catch(refused) }, "Cancel");

  follow(id, signal, (events) => {
    items.add(events);
    const response = events.findLast((event) => event.response)?.response;
    if (response) {
      cancel.hidden = response.status !== "queued" && response.status !== "in_progress";
      fill(status, badge(response.status));
      fill(facts, drawFacts(response));
    }
    fill(position, `${number(events.at(-1).sequence_number + 1)} events${cancel.hidden ? "" : ", following live"}`);
  });

  repeat(signal, 700, async () => {
    const audit = await call(`/v1/responses/${id}/audit?after=${deltas.last()}`, signal);
    deltas.add(audit);
    redraw(verdict, { status: audit.status, verdict: audit.verdict, clean: audit.clean, findings: audit.findings }, drawVerdict);
    return (audit.verdict !== null || !audit.clean) && !audit.has_more;
  }, refused);

  repeat(signal, 2000, async () => {
    const [last] = (await call(`/v1/responses/${id}/input_items?limit=1`, signal)).data;
    const text = last ? textOf(last) : "";
    fill(asked, el("span.muted", {}, "Input "), text.slice(0, 600)).hidden = text === "";
    return true;
  });

  const column = (title, note, pane) => el("section.card.flush", {}, el("h2", {}, title, note), pane);
  return el("div.response", {},
    el("div.title", {}, el("h1.mono", {}, id), status, cancel),
    facts, asked, verdict,
    el("div.columns", {}, column("What clients got", position, items.pane), column("What the engine said", deltas.count, deltas.pane)));
}
