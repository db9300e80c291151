// An address such as report.html#size-2 names a button of a section's choices, or several: #size-2&colour-0.
const choices = () => [...document.querySelectorAll(".browser input[id]")];
function followAddress() {
  const named = choices().filter((choice) => location.hash.slice(1).split("&").includes(choice.id));
  for (const choice of named) choice.checked = true;
  named[0]?.closest(".browser").scrollIntoView();
}
followAddress();
addEventListener("hashchange", followAddress);

// MLflow shows the page in a sandbox where the browser follows no link, not even within the page.
if (location.protocol === "blob:") {
  for (const note of document.querySelectorAll(".in-mlflow")) note.hidden = false;
  for (const link of [...document.links]) {
    const to = link.getAttribute("href");
    if (!to.startsWith("#")) link.removeAttribute("href");
    else link.addEventListener("click", (event) => {
      event.preventDefault();
      document.getElementById(decodeURIComponent(to.slice(1))).scrollIntoView();
    });
  }
} else {
  for (const section of document.querySelectorAll(".browser")) section.addEventListener("change", () => {
    const chosen = choices().filter((choice) => choice.checked);
    history.replaceState(null, "", `#${chosen.map((choice) => choice.id).join("&") || section.id}`);
  });
}
