const REFRESH_MS = 5000, PATIENCE_MS = 10000;
const form = document.querySelector("form"), live = document.querySelector("#live");
let timer, newest = 0;

// A token in the address is kept in memory alone, off the screen and out of shared links.
const given = new URLSearchParams(location.search);
const token = given.get("token") ?? given.get("p");
for (const name of ["token", "p", "u"]) given.delete(name);

// With the origin spelled out, as fetch refuses to inherit a user and password from the page's address.
const address = (query) => location.pathname + (String(query) && "?" + query);

async function ask() {
  const query = new URLSearchParams(location.search);
  if (token) query.set("token", token);
  try {
    // The header keeps a refusal from opening the password dialog, again and again.
    const options = { headers: { "X-Requested-With": "fetch" }, signal: AbortSignal.timeout(PATIENCE_MS) };
    const response = await fetch(location.origin + address(query), options), text = await response.text();
    const fresh = new DOMParser().parseFromString(text, "text/html").querySelector("#live");
    if (fresh) return { fresh };
    if (response.status === 401) return { trouble: "refused" };
    // loadsel's own errors are plain text. Any other is that of a proxy which cannot reach it.
    if (response.headers.get("Content-Type")?.startsWith("text/plain")) return { trouble: "failing", text };
  } catch {
    // The banner says so, and the next turn tries again.
  }
  return { trouble: "offline" };
}

// Says whether it showed a fresh page.
async function refresh(show = update) {
  clearTimeout(timer);
  const turn = ++newest, { fresh, trouble, text = "" } = await ask();
  if (turn !== newest) return false;
  timer = setTimeout(refresh, REFRESH_MS);
  for (const banner of document.querySelectorAll("#trouble > p")) banner.hidden = banner.id !== trouble;
  document.querySelector("#failing span").textContent = text.slice(0, 200);
  if (fresh) show(fresh);
  setTitle();
  return Boolean(fresh);
}

function setTitle() {
  document.title = [live.dataset.title, "loadsel"].filter(Boolean).join(" · ");
}

// Rows change places, so the focus follows a link's address.
function update(fresh) {
  const focused = document.activeElement, href = focused.getAttribute("href"), part = focused.closest("[id]");
  morph(live, fresh);
  if (href && (!focused.isConnected || focused.getAttribute("href") !== href)) {
    const isSame = (link) => link.getAttribute("href") === href;
    const links = [...part.querySelectorAll("a"), ...live.querySelectorAll("a")];
    links.find((link) => link.isConnected && isSame(link))?.focus({ preventScroll: true });
  }
}

// Changes only what differs, so that scrolling, selections and open lists stay as the reader left them.
function morph(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) return void (node.nodeValue = fresh.nodeValue);
  for (const name of node.getAttributeNames()) if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  const unused = [...node.childNodes];
  for (const child of [...fresh.childNodes]) {
    const at = unused.findIndex((old) => old.nodeName === child.nodeName && old.id === child.id);
    const skipsNamedPart = !child.id && unused.slice(0, at).some((old) => old.id);
    if (at < 0 || skipsNamedPart) {
      node.insertBefore(child, unused[0] ?? null);
    } else {
      for (const old of unused.splice(0, at)) old.remove();
      morph(unused.shift(), child);
    }
  }
  for (const old of unused) old.remove();
}

// Shows the view that the address now names.
function arrive(top = 0) {
  return refresh((fresh) => {
    live.replaceChildren();
    morph(live, fresh);
    scrollTo(0, top);
  });
}

function go(query, inPlace = false) {
  history.replaceState({ top: scrollY }, "");
  history[inPlace ? "replaceState" : "pushState"](null, "", address(query));
  return arrive();
}

async function follow(link) {
  form.elements.find.value = "";
  if (await go(new URLSearchParams(link.search))) live.querySelector("#trail h2")?.focus({ preventScroll: true });
}

// One search is one step of history, however many keys it takes.
function search() {
  const find = form.elements.find.value.trim(), isSearching = new URLSearchParams(location.search).has("find");
  return go(new URLSearchParams(find ? { find } : {}), isSearching);
}

form.addEventListener("input", search);
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const find = form.elements.find.value.trim();
  const exact = (await search()) && [...live.querySelectorAll("a.name")].find((link) => link.textContent === find);
  if (exact) follow(exact);
});
live.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='?']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  follow(link);
});
addEventListener("popstate", ({ state }) => {
  form.elements.find.value = new URLSearchParams(location.search).get("find") ?? "";
  arrive(state?.top);
});
history.replaceState(history.state, "", address(given));
setTitle();
timer = setTimeout(refresh, REFRESH_MS);
