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
// A browser would break a line inside 1e-4.
const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
const found = [];
while (texts.nextNode()) found.push(texts.currentNode);
for (let text of found.filter((text) => !text.parentNode.closest("script, svg, .command"))) {
  for (let number; (number = /-?[\d.]+e-\d+/.exec(text.data)); ) {
    const own = text.splitText(number.index);
    text = own.splitText(number[0].length);
    const whole = document.createElement("span");
    whole.className = "number";
    own.replaceWith(whole);
    whole.append(own);
  }
}
