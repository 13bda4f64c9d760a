const figures = JSON.parse(document.getElementById("figures").textContent);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// A hidden plot has no width, so each is drawn when it is first shown.
async function drawVisible() {
  for (const plot of all(".plot").filter((each) => each.offsetParent)) {
    if (plot.dataset.drawn) {
      Plotly.Plots.resize(plot).catch(() => {}); // it may be hidden again by then
      continue;
    }
    plot.dataset.drawn = "started";
    const { data, layout } = figures[plot.dataset.figure];
    await Plotly.newPlot(plot, data, layout, { displayModeBar: false, responsive: true });
    plot.dataset.drawn = "yes";
  }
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

for (const select of all("select")) select.addEventListener("change", applySelectors);
for (const link of all("[data-show]")) {
  link.addEventListener("click", () => {
    for (const output of all("#output")) output.value = link.dataset.of;
    document.querySelector(`option[value="${link.dataset.show}"]`).selected = true;
    applySelectors();
  });
}
applySelectors();
