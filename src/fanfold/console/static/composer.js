// The box in which a message is typed. Its draft is kept for each chat until the browser tab closes.

const composer = document.getElementById("composer");
const keyOf = (address) => `draft ${new URL(address, location).pathname}`;

if (composer) {
  const { text, model } = composer.elements;
  let key = keyOf(location);
  // A model is part of the draft once it was typed, so that the server's choice shows until then.
  const draft = JSON.parse(sessionStorage[key] ?? "{}");
  const save = () => {
    const typed = model.value !== model.defaultValue || "model" in draft;
    sessionStorage[key] = JSON.stringify({ text: text.value, ...(typed && { model: model.value }) });
  };
  text.value = (draft.text ?? "") + text.value.replace(draft.text ?? "", "");
  model.value = draft.model ?? model.value;
  composer.addEventListener("input", save);

  text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    composer.requestSubmit();
  });

  // Only what was sent is taken out. What was typed since stays, and follows to a new chat's page.
  composer.addEventListener("reset", (event) => event.preventDefault());
  composer.addEventListener("accepted", ({ detail: { body, response } }) => {
    const sent = body.get("text");
    if (text.value.startsWith(sent)) text.setRangeText("", 0, sent.length, "preserve");
    if (response.redirected) {
      sessionStorage.removeItem(key);
      key = keyOf(response.url);
    }
    save();
  });

  document.addEventListener("formdata", ({ target, formData }) => {
    if (target.id === "carry-on") formData.set("model", model.value);
  });
}
