// Runs before the page has a button. Modules run later, and a click must wait for forms.js.

document.documentElement.classList.add("settling");
