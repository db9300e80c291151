// The search page. It lists the sections that hold every word of the query, each at the start of a word.
const box = document.getElementById("mkdocs-search-query");
const list = document.getElementById("mkdocs-search-results");
const MOST_RESULTS = 50;

const SMALL_WORDS = new Set(["a", "an", "the", "how", "do", "i", "to", "my"]);

// A word without its ending, so that "comparing", "compares" and "compare" are one.
function stemOf(word) {
  const bare = word.replace(/(?<=..[^s])s$/, "").replace(/(?<=...)(ing|ed|e)$/, "");
  return bare.replace(/(?<=..)([a-z])\1$/, "$1");
}

function wordsOf(text) {
  const words = text.toLowerCase().replaceAll("μ", "mu").match(/[\p{L}\p{N}]+/gu) ?? [];
  return words.filter((word) => !SMALL_WORDS.has(word)).map(stemOf);
}

// How well a section answers the query: 0 if it lacks a word. A heading counts most, and so does a whole word.
function score(section, wanted) {
  let total = section.heading.join() === wanted.join() ? 100 : 0;
  for (const word of wanted) {
    const matches = (each) => each === word || (word.length > 2 && each.startsWith(word));
    const inHeading = section.heading.some(matches);
    const inText = section.words.filter(matches).length;
    if (!inHeading && !inText) return 0;
    total += 10 * inHeading + Math.log(1 + inText);
  }
  return total + 5 * section.words.join().includes(wanted.join());
}

function resultFor(section, wanted) {
  const link = document.createElement("a");
  link.href = section.location;
  link.textContent = section.title === section.page ? section.page : `${section.page}: ${section.title}`;
  const heading = document.createElement("h3");
  heading.append(link);

  const start = Math.max(0, section.text.search(new RegExp(`\\b${wanted[0]}`, "i")) - 60);
  const excerpt = document.createElement("p");
  excerpt.textContent = `${start ? "…" : ""}${section.text.slice(start, start + 220)}…`;

  const result = document.createElement("article");
  result.append(heading, excerpt);
  return result;
}

function search() {
  const wanted = wordsOf(box.value);
  const found = SECTIONS.map((section) => ({ section, points: wanted.length && score(section, wanted) }))
    .filter((each) => each.points > 0)
    .sort((first, second) => second.points - first.points);
  list.replaceChildren(...found.slice(0, MOST_RESULTS).map((each) => resultFor(each.section, wanted)));
  if (!found.length) list.textContent = list.dataset.noResultsText;
}

if (box) {
  const script = document.createElement("script");
  script.src = "search/sections.js"; // docs/hooks.py writes it
  script.onload = () => {
    for (const section of SECTIONS) {
      section.heading = wordsOf(section.title);
      section.words = wordsOf(section.text);
    }
    box.value = new URLSearchParams(location.search).get("q") ?? "";
    box.addEventListener("input", search);
    search();
  };
  document.head.append(script);
}
