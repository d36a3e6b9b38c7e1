// The box that starts a background response.

import { call, repeat } from "./api.js";
import { el, field, fill, option } from "./dom.js";

export function startBox(signal) {
  const model = el("select", { required: true });
  const names = el("datalist", { id: "models" });
  const prompt = el("textarea", { id: "prompt", rows: 3, required: true, value: "Tell me a long story about a lighthouse keeper." });
  const budget = el("input", { type: "number", min: 1, value: 1024 });
  const button = el("button.primary", { id: "start", disabled: true }, "Start");
  const complaint = el("p.error", { role: "alert" });

  repeat(signal, 2000, async () => {
    const { data } = await call("/v1/models", signal);
    for (const list of [model, names]) fill(list, data.map(({ id }) => option(id)));
    button.disabled = data.length === 0;
    fill(complaint, button.disabled && "No worker has announced a model yet.");
    return !button.disabled;
  });

  async function onsubmit(event) {
    event.preventDefault();
    button.disabled = true;
    try {
      const request = { model: model.value, input: prompt.value, background: true, max_output_tokens: budget.valueAsNumber || undefined };
      location.hash = `#/${(await call("/v1/responses", signal, request)).id}`;
    } catch (error) {
      fill(complaint, error.message);
      button.disabled = false;
    }
  }

  return el("form.card", { onsubmit },
    el("h2", {}, "Start a background response"),
    el("p.muted", {}, "Then reload the page in mid-answer. The answer goes on, and the page catches up."),
    field("Prompt", prompt),
    el("div.pair", {}, field("Model", model), field("Max tokens", budget)),
    names, complaint, button);
}
