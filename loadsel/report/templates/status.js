const REFRESH_MS = 5000, PATIENCE_MS = 10000;
const form = document.querySelector("form"), offline = document.querySelector("#offline");

// A token in the address is kept in memory alone, off the screen and out of shared links.
const given = new URLSearchParams(location.search);
const token = given.get("token") ?? given.get("p");
let timer, newest = 0;

function address(query = {}) {
  const find = form.elements.find.value.trim();
  const search = String(new URLSearchParams(find ? { find, ...query } : query));
  return location.pathname + (search && "?" + search);
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++newest;
  let fresh;
  try {
    // With the origin spelled out, as fetch refuses to inherit a user and password from the page's address.
    const url = location.origin + address(token ? { token } : {});
    const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
    fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("#live");
  } catch {
    // The banner says so, and the next turn tries again.
  }
  if (turn !== newest) return;
  if (fresh) show(fresh);
  offline.hidden = Boolean(fresh);
  timer = setTimeout(refresh, REFRESH_MS);
}

function show(fresh) {
  const live = document.querySelector("#live");
  for (const { id } of live.querySelectorAll("details[open]")) fresh.querySelector("#" + id)?.setAttribute("open", "");
  if (!fresh.isEqualNode(live)) live.replaceWith(fresh);
}

function search() {
  history.replaceState(null, "", address());
  refresh();
}

form.addEventListener("input", search);
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-find]");
  if (!link) return;
  event.preventDefault();
  form.elements.find.value = link.dataset.find;
  scrollTo(0, 0);
  search();
});
history.replaceState(null, "", address());
timer = setTimeout(refresh, REFRESH_MS);
