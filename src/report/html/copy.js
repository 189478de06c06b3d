for (const button of document.querySelectorAll(".command button")) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    const line = button.nextElementSibling;
    getSelection().selectAllChildren(line);
    // A page that is served without TLS has no clipboard object.
    const copied = await navigator.clipboard?.writeText(line.textContent).then(() => true, () => false);
    button.textContent = copied || document.execCommand("copy") ? "Copied" : "Selected";
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
}
// Not every browser opens the fold that a link leads into.
function unfold() {
  const card = document.getElementById(location.hash.slice(1));
  const fold = card?.closest("details:not([open])");
  if (fold) {
    fold.open = true;
    card.focus();
  }
}
addEventListener("hashchange", unfold);
unfold();
