const charts = JSON.parse(document.getElementById("charts").textContent);

// A view is drawn when it is first shown: a hidden one has no size, and each holds a WebGL context.
function draw(element) {
  if (element.dataset.state || element.closest("[hidden]")) return;
  element.dataset.state = "drawing";
  const config = {
    responsive: true,
    displaylogo: false,
    showSendToCloud: false,
    displayModeBar: element.classList.contains("view") && "hover",
    toImageButtonOptions: { filename: "shape", scale: 3 },
  };
  return Plotly.newPlot(element, { ...charts[element.dataset.chart], config }).then(() => {
    element.dataset.state = "drawn";
  });
}

const tabs = document.querySelectorAll("[role=tab]");
for (const chosen of tabs) {
  chosen.addEventListener("click", () => {
    for (const tab of tabs) {
      tab.setAttribute("aria-selected", tab === chosen);
      document.getElementById(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
    }
    draw(document.querySelector(".view:not([hidden] *)"));
  });
}
document.querySelectorAll("[data-chart]").forEach(draw);
