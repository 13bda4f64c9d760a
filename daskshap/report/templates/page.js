const root = document.documentElement;
const darkTheme = matchMedia("screen and (prefers-color-scheme: dark)");
const printing = matchMedia("print");
const selects = all("select");

// A hidden plot has no width, so each is drawn when it is shown.
function drawVisible() {
  const isDark = darkTheme.matches && !root.classList.contains("paper");
  const isShown = (plot) => plot.offsetParent && !plot.closest("details:not([open])");
  for (const plot of all(".plot").filter(isShown)) draw(plot, isDark);
}

function applySelectors() {
  const output = document.getElementById("output");
  for (const part of output ? all("[data-output]") : []) {
    part.hidden = part.dataset.output !== output.value;
  }
  for (const select of all("select.evidence")) {
    for (const part of all("[data-evidence]", select.closest("[data-output]"))) {
      part.hidden = part.dataset.evidence !== select.value;
    }
  }
  drawVisible();
}

// Each entry of the browser's history holds the selectors, so that Back restores them.
function remember() {
  history.replaceState(selects.map((select) => select.value), "");
  applySelectors();
}
function restore() {
  selects.forEach((select, at) => {
    const wanted = history.state?.[at]; // a newer report at the same address may lack it
    if (all("option", select).some((option) => option.value === wanted)) select.value = wanted;
  });
  remember();
}

// The browser moves the focus to the incident.
function unfoldEvidence(hash) {
  const evidence = document.getElementById(hash.slice(1))?.querySelector("li > details");
  if (evidence && hash.startsWith("#incident-")) evidence.open = true;
}

// Figures are drawn anew at the paper's width, so that their text keeps its size.
let unfolded = [];
function layOutFor(isPaper) {
  if (root.classList.contains("paper") === isPaper) return;
  root.classList.toggle("paper", isPaper);
  if (isPaper) unfolded = all("details.table:not([open])");
  for (const table of unfolded) table.open = isPaper;
  drawVisible();
}

for (const select of selects) select.addEventListener("change", remember);
for (const link of all("a")) link.addEventListener("click", () => unfoldEvidence(link.hash));
document.addEventListener("toggle", drawVisible, true);
darkTheme.addEventListener("change", drawVisible);
printing.addEventListener("change", () => layOutFor(printing.matches));
addEventListener("beforeprint", () => layOutFor(true));
addEventListener("afterprint", () => layOutFor(false));
let resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(drawVisible, 100);
});
addEventListener("popstate", restore);
addEventListener("pageshow", restore);
unfoldEvidence(location.hash);
restore();
