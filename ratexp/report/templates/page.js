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
}
